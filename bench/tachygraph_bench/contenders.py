"""Our runtime and a peer, opened, behind one interface."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

import tachygraph
from tachygraph import probes
from tachygraph.bundle import Bundle
from tachygraph.errors import TachygraphError
from tachygraph.model import MAX_BATCH_TOKENS
from tachygraph.parity import Parity, compare
from tachygraph_bench.entrants import Entrant
from tachygraph_bench.plugin import Setup
from tachygraph_bench.tasks import plugin_for
from tachygraph_kernels.rows import Outputs, Rows


class UnfitError(TachygraphError):
    """torch can't use the device. With `retry`, a process that is not forked may."""

    def __init__(self, message: str, *, retry: bool) -> None:
        super().__init__(message)
        self.retry = retry


def start_torch(setup: Setup) -> None:
    from tachygraph_bench.peers import preload  # noqa: F401, I001  # its settings must precede torch
    import torch

    warnings.simplefilter("ignore")  # tracing a peer prints pages of them
    torch.set_num_threads(setup.threads)
    torch.set_grad_enabled(False)
    if setup.gpu:
        if not torch.backends.cuda.is_built():
            raise UnfitError("this torch was built without CUDA", retry=False)
        try:
            torch.cuda.init()
            torch.cuda.set_device(setup.device)
        except RuntimeError as error:
            raise UnfitError(f"torch can't use {setup.device}: {error}", retry=True) from error


class Contender:
    run: Callable[[Sequence[Any]], Iterable[Any]]

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._signature = Bundle.open(setup.bundle).manifest.signature

    def details(self) -> dict[str, Any]:
        return {}

    def forget(self) -> None:
        pass

    def parity(self) -> Parity | None:
        return None

    def error(self, name: str) -> float | None:
        """Return the relative L2 error of one output against the original model's, over all the bundle's probes."""
        pairs = []
        for rows, expected in probes.load(Bundle.open(self._setup.bundle)):
            if not (call := self.network(rows, (name,))):
                return None
            pairs.append((expected, call()))
        return compare({name: self._signature.outputs[name]}, pairs, "fp32").relative_error

    def make_room(self, batch: int, length: int) -> None:
        pass

    def network(self, rows: Rows, outputs: tuple[str, ...]) -> Callable[[], Outputs] | None:
        return None

    def last_row(self, rows: Rows, outputs: Outputs) -> tuple[Outputs, Outputs | None]:
        """That row's part of the outputs, and if it can be had cheaply, what it gives when run alone."""
        _, where = self._signature.take(rows, np.array([len(rows) - 1]))
        return {name: values[where[self._signature.outputs[name].axis]] for name, values in outputs.items()}, None

    def close(self) -> None:
        pass


class Rival(Contender):
    def __init__(self, setup: Setup, entrant: Entrant) -> None:
        super().__init__(setup)
        start_torch(setup)
        peers = {peer.name: peer for peer in plugin_for(setup.task).peers if setup.kind in peer.devices}
        self._system = peers[entrant.name].open(setup)
        if self._system.run:
            self.run = self._system.run

    def details(self) -> dict[str, Any]:
        return dict(self._system.details)

    def network(self, rows: Rows, outputs: tuple[str, ...]) -> Callable[[], Outputs] | None:
        return self._system.network(rows, outputs) if self._system.network else None


class Ours(Contender):
    def __init__(self, setup: Setup, entrant: Entrant, batch_tokens: int | None) -> None:
        super().__init__(setup)
        self._precision, self._fixed = entrant.precision, batch_tokens is not None
        self._load(entrant.backend or "auto", batch_tokens)

    def _load(self, backend: str, batch_tokens: int | None) -> None:
        setup, self._closed = self._setup, True
        wishes: dict[str, Any] = {"backend": backend, "precision": self._precision, "batch_tokens": batch_tokens}
        self.model = tachygraph.load(setup.bundle, device=setup.device, threads=setup.threads, **wishes)
        self.run, self._closed = plugin_for(setup.task).ours(setup, self.model), False

    def details(self) -> dict[str, Any]:
        return {"backend": self.model.backend, "precision": self.model.precision}

    def forget(self) -> None:
        self.model.forget()

    def parity(self) -> Parity:
        stored = probes.load(Bundle.open(self._setup.bundle))
        return probes.measure(self.model.bundle.manifest, self.model.forward, self.model.precision, stored)

    def make_room(self, batch: int, length: int) -> None:
        """So that the cell runs as one batch, unless the user has set the batches' size."""
        tokens = min(batch * length, MAX_BATCH_TOKENS)
        if self._closed or (tokens > self.model.limits.tokens and not self._fixed):
            self.model.close()
            self._load(self.model.backend, tokens)

    def network(self, rows: Rows, outputs: tuple[str, ...]) -> Callable[[], Outputs]:
        return partial(self.model.forward, rows, outputs)

    def last_row(self, rows: Rows, outputs: Outputs) -> tuple[Outputs, Outputs | None]:
        own, _ = super().last_row(rows, outputs)
        row, _ = self._signature.take(rows, np.array([len(rows) - 1]))
        return own, self.model.forward(row, tuple(outputs))

    def close(self) -> None:
        self.model.close()
