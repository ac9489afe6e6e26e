"""ONNX Runtime and OpenVINO behind one interface, for any task's stock ONNX export.

Each is imported only when it is used, so that it does not count towards another peer's memory.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from tachygraph_bench.caching import build_once
from tachygraph_bench.plugin import Setup
from tachygraph_kernels.rows import Array, Outputs

GRAPH = "model.onnx"
_PRECISIONS = {"f32": "fp32", "f16": "fp16"}


class RuntimeSession(NamedTuple):
    run: Callable[[Mapping[str, Array]], Outputs]
    """Runs one padded batch. It may be called from `streams` threads at once."""
    inputs: Sequence[str]
    details: Mapping[str, Any]
    """The settings that the runtime reports having chosen."""
    streams: int = 1


def _from_onnxruntime(session: Any) -> RuntimeSession:
    names = [port.name for port in session.get_outputs()]
    inputs = [port.name for port in session.get_inputs()]
    return RuntimeSession(lambda feed: dict(zip(names, session.run(names, feed), strict=True)), inputs, {})


def onnxruntime(graph: Path, setup: Setup) -> RuntimeSession:
    """Open the graph with ONNX Runtime's default settings."""
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = setup.threads
    return _from_onnxruntime(InferenceSession(graph, options, ["CPUExecutionProvider"]))


def tuned_onnxruntime(graph: Path, setup: Setup) -> RuntimeSession:
    """Open the graph with the settings of tachygraph's own ONNX Runtime backend."""
    from tachygraph.backends.onnxruntime import cpu_session

    return _from_onnxruntime(cpu_session(graph, setup.threads))


def stock_int8(graph: Path, setup: Setup, operators: list[str] | None = None) -> RuntimeSession:
    """Apply ONNX Runtime's dynamic int8 to the named operators, or to all that it supports."""
    from onnxruntime.quantization import quantize_dynamic

    folder = build_once(setup.cache / "int8", lambda new: quantize_dynamic(graph, new / GRAPH, operators))
    return onnxruntime(folder / GRAPH, setup)


def openvino(
    graph: Path, setup: Setup, *, fp32: bool = False, per_core: bool = False, pinned: bool = True
) -> RuntimeSession:
    """Compile the graph with OpenVINO.

    Without `fp32`, OpenVINO chooses the precision, which is BF16 where the CPU has it. With `per_core`, each thread
    is a stream that runs its own batch. Otherwise one stream has all the threads. Graphs that run side by side
    must not be `pinned`, as the first stream of each would be tied to the same core.
    """
    # Otherwise importing OpenVINO sends telemetry.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    from openvino import Core

    streams = setup.threads if per_core else 1
    settings = {
        "PERFORMANCE_HINT": "THROUGHPUT" if per_core else "LATENCY",
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": setup.threads,
    }
    if fp32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    if per_core and not pinned:
        settings["ENABLE_CPU_PINNING"] = False
    compiled = Core().compile_model(graph, "CPU", settings)
    idle: SimpleQueue[Any] = SimpleQueue()
    for _ in range(streams):
        idle.put(compiled.create_infer_request())

    def run(feed: Mapping[str, Array]) -> Outputs:
        request = idle.get()
        try:
            if per_core:  # Only an asynchronous request runs on a stream's own thread.
                request.start_async(feed, share_inputs=True)
                request.wait()
                outputs = request.results
            else:
                outputs = request.infer(feed, share_inputs=True)
            return {name: values for port, values in outputs.items() for name in port.names}
        finally:
            idle.put(request)

    precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    details = {"precision": _PRECISIONS.get(precision, precision), "streams": int(compiled.get_property("NUM_STREAMS"))}
    return RuntimeSession(run, [port.any_name for port in compiled.inputs], details, streams)


RUNTIMES: dict[str, Callable[..., RuntimeSession]] = {
    "onnxruntime": onnxruntime,
    "tuned onnxruntime": tuned_onnxruntime,
    "int8": stock_int8,
    "openvino": openvino,
}
