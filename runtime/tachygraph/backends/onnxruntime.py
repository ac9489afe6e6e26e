"""ONNX Runtime, on the CPU or through its CUDA provider."""

import os
import platform
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tachygraph.backends.base import GPU_OVERHEAD, Limits, Settings, UnavailableError, is_exact, padded_gpu_budget
from tachygraph.backends.tables import Tables
from tachygraph.bundle import GRAPH, Bundle, quantised_graph
from tachygraph.errors import BackendError, DeviceMemoryError, needs_extra
from tachygraph_kernels import machine
from tachygraph_kernels.rows import Outputs, Rows, edges, runs

# Otherwise it keeps a device id in the home folder and reports to its makers. It reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_BYTES_PER_TOKEN = 1 << 20
"""A container's memory per token of a batch: generous, as the weights need most of it."""
_CPU_OVERHEAD = 24
_BOUNDS, _PLACES = "packed/bounds", "packed/positions"
"""A token classifier's int8 graph from before 0.3.0 takes packed rows: their offsets, and each token's position."""
_CUDA = "CUDAExecutionProvider"
_SWAP = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install 'onnxruntime-gpu[cuda,cudnn]' onnx"
_HEAVY = frozenset({"MatMul", "Gemm", "Attention", "LayerNormalization", "Gelu", "RotaryEmbedding", "Scan"})
"""An operator for which the CUDA provider has no kernel goes to the CPU unannounced. For shapes, that is right."""
_OUT_OF_MEMORY = ("failed to allocate memory", "out of memory", "bad_alloc", "alloc_failed")


class OnnxRuntimeBackend:
    name = "onnxruntime"

    def __init__(self, bundle: Bundle, settings: Settings, *, graph: str | None = None) -> None:
        """`graph` names the file to run on the CPU, in place of the one for that precision."""
        self._bundle, self._settings = bundle, settings
        self._signature = bundle.manifest.signature
        self._int8 = settings.precision == "int8"
        doubt = bundle.doubt(settings.precision)
        self._tables = Tables(bundle)
        self._shared = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(each) for name, each in self._tables.arrays.items()
        }
        if settings.gpu is None:
            self._session = self._open(graph or (quantised_graph("int8") if self._int8 else GRAPH))
            tokens = int(max(1, min(settings.batch_tokens, machine.memory_limit() // _BYTES_PER_TOKEN)))
            overhead, hardware = _CPU_OVERHEAD, f"{platform.machine()} {machine.processor()}"
        else:
            self._session = _cuda_session(bundle, settings)
            tokens = padded_gpu_budget(self._signature, settings.batch_tokens)
            overhead, hardware = GPU_OVERHEAD, str(machine.gpus()[settings.gpu])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.limits = Limits(tokens=tokens, rows=tokens, packed=_BOUNDS in self._inputs, overhead=overhead, doubt=doubt)
        self.identity = f"{onnxruntime.__version__} {hardware}"

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        exact = self._int8 and any(map(is_exact, outputs))
        session = self._exact_session if exact else self._session
        given = _packed_feed(rows) if self.limits.packed else self._signature.pad(rows)
        try:
            values = session.run(outputs, {name: given[name] for name in self._inputs})
        except Exception as error:  # its errors share no base class
            raise _explained(error, f"run {len(rows)} rows of up to {rows.lengths.max()} tokens") from error
        self._tables.used(int(rows.lengths.sum()))
        named = dict(zip(outputs, values, strict=True))
        return named if self.limits.packed else self._signature.unpad(rows, named)

    def close(self) -> None:
        for name in ("_session", "_exact_session", "_shared", "_tables"):
            vars(self).pop(name, None)

    @cached_property
    def _exact_session(self) -> Any:
        return self._open(GRAPH)

    def _open(self, graph: str) -> Any:
        return cpu_session(self._bundle.path / graph, self._settings.threads, self._shared)


def _packed_feed(rows: Rows) -> Outputs:
    """The inputs of a graph that takes packed rows."""
    given = {name: values.astype(np.int64, copy=False) for name, values in rows.inputs.items()}
    return given | {_BOUNDS: edges(rows.lengths), _PLACES: runs(np.zeros(len(rows), np.int64), rows.lengths)}


def cpu_session(graph: Path, threads: int, shared: Mapping[str, Any] | None = None) -> Any:
    """`shared` values take the place of weights. They are not copied, and must outlive the session."""
    options = _options(threads)
    for name, value in (shared or {}).items():
        options.add_initializer(name, value)
    # Spinning from one operator to the next saves a tenth on a short text. Any longer, it slows a busy machine.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "50")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # 1.30 would fuse FP8's rounding as if for int8
    if "vnni" not in machine.processor():  # x86 then saturates on signed int8 weights; unsigned ones take twice as long
        options.add_session_config_entry("session.x64quantprecision", "1")
    # On the CPU that fusion is several times slower than the Add and the norm that it replaces.
    return _session(graph, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"])


def _cuda_session(bundle: Bundle, settings: Settings) -> Any:
    if _CUDA not in onnxruntime.get_available_providers():
        from importlib.metadata import distributions

        hidden = any(distributions(name="onnxruntime-gpu"))
        cause = (
            "onnxruntime has overwritten onnxruntime-gpu" if hidden else "only ONNX Runtime's CPU build is installed"
        )
        raise (BackendError if hidden else UnavailableError)(f"{cause}. For the GPU: {_SWAP}")
    graph: Path | bytes = bundle.path / GRAPH
    if settings.precision == "fp16":
        with needs_extra("onnxruntime-gpu", "FP16 on ONNX Runtime", UnavailableError):
            from tachygraph.backends import fp16
        graph = fp16.serialize(bundle.path)
    with redirect_stdout(sys.stderr):  # it prints its complaints, and results go to standard output
        onnxruntime.preload_dlls()
    provider = {
        "device_id": settings.gpu,
        "use_tf32": 0,  # TF32 has FP16's digits
        "cudnn_conv_algo_search": "HEURISTIC",  # the default times every algorithm for every new shape
    }
    options = _options(1)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = _session(graph, options, [(_CUDA, provider)])
    if session.get_providers()[0] != _CUDA:
        raise BackendError(f"the CUDA provider did not start, most likely for want of CUDA or cuDNN. Try: {_SWAP}")
    elsewhere = (part for part in session.get_provider_graph_assignment_info() if part.ep_name != _CUDA)
    if heavy := sorted(_HEAVY.intersection(node.op_type for part in elsewhere for node in part.get_nodes())):
        raise BackendError(f"ONNX Runtime {onnxruntime.__version__} would run {', '.join(heavy)} on the CPU")
    return session


def _options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors arrive as exceptions
    options.enable_mem_pattern = False  # shapes rarely repeat
    return options


def _session(graph: Path | bytes, options: Any, providers: list[Any], **extra: Any) -> Any:
    try:
        # Its fallback would move to the CPU after any error of the GPU.
        return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=0, **extra)
    except Exception as error:
        raise _explained(error, f"load {graph if isinstance(graph, Path) else 'the FP16 graph'}") from error


def _explained(error: Exception, action: str) -> BackendError:
    if isinstance(error, MemoryError) or any(words in str(error).lower() for words in _OUT_OF_MEMORY):
        return DeviceMemoryError(f"ONNX Runtime has too little memory to {action}: {error}")
    return BackendError(f"ONNX Runtime can't {action}: {error}")
