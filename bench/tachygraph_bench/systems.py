"""One interface to a loaded system under test, which is either tachygraph or a baseline."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from tachygraph import probes
from tachygraph.bundle import Bundle
from tachygraph.errors import TachygraphError
from tachygraph.parity import Parity, compare
from tachygraph.selection import MAX_BATCH_TOKENS
from tachygraph_bench.plugin import Setup, SystemSpec
from tachygraph_bench.tasks import plugin_for
from tachygraph_kernels.rows import Outputs, Rows


class TorchDeviceError(TachygraphError):
    """torch can't use the device. `retry` says that it may work in a process that is spawned instead of forked."""

    def __init__(self, message: str, *, retry: bool) -> None:
        super().__init__(message)
        self.retry = retry


def start_torch(setup: Setup) -> None:
    """Import torch and configure it for inference with the setup's threads and device."""
    from tachygraph_bench.peers import preload  # noqa: F401, I001  # It sets variables that torch reads on import.
    import torch

    warnings.simplefilter("ignore")  # Tracing a model prints pages of warnings.
    torch.set_num_threads(setup.threads)
    torch.set_grad_enabled(False)
    if setup.gpu:
        if not torch.backends.cuda.is_built():
            raise TorchDeviceError("this torch was built without CUDA", retry=False)
        try:
            torch.cuda.init()
            torch.cuda.set_device(setup.device)
        except RuntimeError as error:
            raise TorchDeviceError(f"torch can't use {setup.device}: {error}", retry=True) from error


class System:
    """A loaded system under test. `run` takes texts and yields an answer for each."""

    run: Callable[[Sequence[Any]], Iterable[Any]]

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """Return what the system chose when it was loaded, such as its backend and precision."""

    def forget(self) -> None:
        """Clear whatever the system has cached from earlier texts."""

    def error(self, name: str) -> float | None:
        """Return the relative L2 error of one output against the original model's, over all the bundle's probes."""
        pairs = []
        for rows, expected in probes.load(Bundle.open(self._setup.bundle)):
            if not (call := self.network(rows, (name,))):
                return None
            pairs.append((expected, call()))
        return compare({name: self._setup.manifest.signature.outputs[name]}, pairs, "fp32").relative_error

    def reserve_batch(self, batch: int, length: int) -> None:
        """Prepare to run `batch` rows of `length` positions as one batch."""

    @abstractmethod
    def network(self, rows: Rows, outputs: tuple[str, ...]) -> Callable[[], Outputs] | None:
        """Return a call that computes the named outputs for `rows`, or None if the network can't run alone."""

    def close(self) -> None:
        pass


class BaselineSystem(System):
    """One of the task's peers, such as torch or OpenVINO."""

    def __init__(self, setup: Setup, spec: SystemSpec) -> None:
        super().__init__(setup)
        start_torch(setup)
        self._peer = spec.open(setup)
        if self._peer.run:
            self.run = self._peer.run

    def details(self) -> dict[str, Any]:
        return dict(self._peer.details)

    def network(self, rows: Rows, outputs: tuple[str, ...]) -> Callable[[], Outputs] | None:
        return self._peer.network(rows, outputs) if self._peer.network else None


class TachygraphSystem(System):
    """tachygraph's own runtime, on one backend and in one precision."""

    def __init__(self, setup: Setup, spec: SystemSpec, batch_tokens: int | None) -> None:
        super().__init__(setup)
        self._precision, self._fixed_batch = spec.precision, batch_tokens is not None
        self._load(spec.backend or "auto", batch_tokens)

    def _load(self, backend: str, batch_tokens: int | None) -> None:
        plugin, self._closed = plugin_for(self._setup.task), True
        self.model = plugin.load(self._setup, backend=backend, precision=self._precision, batch_tokens=batch_tokens)
        self.run, self._closed = plugin.predictor(self.model), False

    def details(self) -> dict[str, Any]:
        return {"backend": self.model.backend, "precision": self.model.precision}

    def forget(self) -> None:
        self.model.forget()

    def parity(self) -> Parity:
        stored = probes.load(Bundle.open(self._setup.bundle))
        return probes.measure(self.model.bundle.manifest, self.model.forward, self.model.precision, stored)

    def reserve_batch(self, batch: int, length: int) -> None:
        """Reload the model with a larger token budget if the batch needs one, unless `--batch-tokens` has fixed it."""
        tokens = min(batch * length, MAX_BATCH_TOKENS)
        if self._closed or (tokens > self.model.limits.tokens and not self._fixed_batch):
            self.model.close()
            self._load(self.model.backend, tokens)

    def network(self, rows: Rows, outputs: tuple[str, ...]) -> Callable[[], Outputs]:
        return partial(self.model.forward, rows, outputs)

    def close(self) -> None:
        self.model.close()
