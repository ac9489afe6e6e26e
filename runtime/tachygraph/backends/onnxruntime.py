"""ONNX Runtime, on the CPU or through its CUDA provider."""

import platform
from typing import Any

import onnxruntime

from tachygraph import machine
from tachygraph.backends.base import Limits, Settings
from tachygraph.bundle import GRAPH, Bundle
from tachygraph.errors import BackendError
from tachygraph.rows import Outputs, Rows

_BYTES_PER_TOKEN = 1 << 20
"""A container's memory per token of a batch: generous, as the weights need most of it."""


class OnnxRuntimeBackend:
    name = "onnxruntime"

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self._signature = bundle.manifest.signature
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads
        options.log_severity_level = 4  # errors arrive as exceptions
        options.enable_mem_pattern = False  # shapes rarely repeat
        if settings.gpu is not None:
            raise BackendError("the CUDA provider is not available")
        providers: list[Any] = ["CPUExecutionProvider"]
        tokens = int(min(settings.batch_tokens, machine.memory_limit() // _BYTES_PER_TOKEN))
        self.limits = Limits(tokens=tokens, rows=tokens, overhead=24)
        self.identity = f"{onnxruntime.__version__} {platform.machine()}"
        try:
            self._session = onnxruntime.InferenceSession(bundle.path / GRAPH, options, providers)
        except Exception as error:  # its errors share no base class
            raise BackendError(f"ONNX Runtime can't load {bundle.path / GRAPH}: {error}") from error

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        values = self._session.run(outputs, self._signature.pad(rows))
        return self._signature.unpad(rows, dict(zip(outputs, values, strict=True)))

    def close(self) -> None:
        del self._session
