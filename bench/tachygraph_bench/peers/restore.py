"""The peers of `restore`. Each is a backend, so that it runs under tachygraph's own search and batching."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from tachygraph.backends.base import Backend, Limits, Settings
from tachygraph.bundle import Bundle
from tachygraph_bench.caching import build_once
from tachygraph_bench.peers import runtimes
from tachygraph_bench.peers.batches import DTYPES, batches, map_concurrently
from tachygraph_bench.plugin import LoadedPeer, Setup, run_texts
from tachygraph_bench.synthetic_logits import build_model
from tachygraph_export.checkpoint import fetch
from tachygraph_export.restore import inspect_repository
from tachygraph_export.restore.original import OriginalModel, random_rows
from tachygraph_kernels.rows import Array, Outputs, Rows

_GPU = Limits(tokens=65536, rows=4096, overhead=4096, lanes=2)
_CPU = Limits(tokens=2048, rows=2048, overhead=64)
_SEARCH_STEP = Limits(tokens=32768, rows=32768, packed=True)
"""Limits under which a backend gets all rows of a search step at once, to cut into batches for its streams."""


def _original(setup: Setup) -> OriginalModel:
    return inspect_repository(fetch(str(setup.sources[0])), trust_remote_code=setup.trust_remote_code).original


class TorchBackend:
    name = identity = "torch"

    def __init__(self, setup: Setup, precision: str) -> None:
        # cuDNN's attention builds a plan for each new shape, and a search rarely repeats a shape.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self._original = _original(setup).to(setup.device, DTYPES[precision])
        self._device, self._threads, self.limits = setup.device, setup.threads, _GPU if setup.gpu else _CPU

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        signature = self._original.signature
        torch.set_num_threads(self._threads)  # This setting, like inference mode, applies to the calling thread.
        with torch.inference_mode():
            feed = [torch.from_numpy(each).to(self._device, non_blocking=True) for each in signature.pad(rows).values()]
            heads = dict(zip(signature.outputs, self._original(*feed), strict=True))
            return signature.unpad(rows, {name: heads[name].float().cpu().numpy() for name in outputs})

    def close(self) -> None:
        del self._original


class _SessionBackend:
    name = identity = "onnx"
    limits = _SEARCH_STEP

    def __init__(self, setup: Setup, session: runtimes.RuntimeSession) -> None:
        self._setup, self._session, self._signature = setup, session, setup.manifest.signature

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        signature, streams = self._signature, self._session.streams
        ports = {name: signature.outputs[name] for name in outputs}
        found = {name: np.empty((rows.size(port.axis), port.width or 1), port.dtype) for name, port in ports.items()}

        def run(indices: Array) -> None:
            batch, where = signature.take(rows, indices)
            heads = self._session.run(signature.pad(batch))
            for name, values in signature.unpad(batch, {name: heads[name] for name in outputs}).items():
                found[name][where[ports[name].axis]] = values

        list(map_concurrently(run, batches(rows.lengths, self._setup, streams), streams))
        return found

    def close(self) -> None:
        del self._session


def _loaded_peer(setup: Setup, backend: Backend, precision: str) -> LoadedPeer:
    gpu = torch.device(setup.device).index if setup.gpu else None
    settings = Settings(gpu=gpu, precision=precision, threads=setup.threads, batch_tokens=backend.limits.tokens)
    model = build_model(Bundle.open(setup.bundle), backend, settings, synthetic=setup.standin)
    return LoadedPeer(partial(run_texts, model), lambda rows, names: partial(model.forward, rows, names))


def tuned_torch(setup: Setup, precision: str | None = None) -> LoadedPeer:
    precision = precision or setup.precision
    return _loaded_peer(setup, TorchBackend(setup, precision), precision)


def _export(setup: Setup, folder: Path) -> None:
    network = _original(setup).trace(random_rows((13, 11), characters=2, words=1))
    onnx.save(network.model, folder / runtimes.GRAPH)


def on_runtime(setup: Setup, runtime: str, **options: Any) -> LoadedPeer:
    graph = build_once(setup.cache / "onnx", partial(_export, setup)) / runtimes.GRAPH
    session = runtimes.RUNTIMES[runtime](graph, setup, **options)
    return _loaded_peer(setup, _SessionBackend(setup, session), setup.precision)._replace(details=session.details)
