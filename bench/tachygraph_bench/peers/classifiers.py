"""The networks that the token classifiers are timed against."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tachygraph_bench.caching import once
from tachygraph_bench.peers.tuned import Logits, Tuned
from tachygraph_bench.plugin import Setup, System
from tachygraph_bench.references.classifier import Classifier
from tachygraph_bench.references.entities import EntitiesReference
from tachygraph_bench.references.sections import SectionsReference
from tachygraph_kernels.rows import MASK, Array, Outputs, Rows


def original(setup: Setup, *, half: bool = False) -> Any:
    kind = EntitiesReference if setup.task == "entities" else SectionsReference
    reference = kind(setup.sources[0], device=setup.device, trust_remote_code=setup.trust_remote_code)
    if half:
        reference.model.half()
    return reference


def grid_ids(rows: Rows) -> Array:
    """The grid's rows are all of one length."""
    return rows.inputs["input_ids"].astype(np.int64).reshape(len(rows), -1)


def _system(setup: Setup, classifier: Classifier, logits: Logits) -> System:
    def network(rows: Rows, _: tuple[str, ...]) -> Callable[[], Outputs]:
        ids = grid_ids(rows)
        mask = np.ones_like(ids)
        return lambda: {"logits": logits(ids, mask).flatten(0, 1).float().cpu().numpy()}

    return System(Tuned(setup, classifier, logits), network)


def tuned_torch(setup: Setup) -> System:
    classifier = original(setup, half=setup.gpu)

    def logits(ids: Array, mask: Array) -> torch.Tensor:
        # With no mask, transformers takes its fastest attention and does not wait for the device to look at one.
        feed = {"input_ids": ids} if mask[:, -1].all() else {"input_ids": ids, MASK: mask}
        with torch.inference_mode():
            tensors = {name: torch.from_numpy(each).to(setup.device, non_blocking=True) for name, each in feed.items()}
            return classifier.model(**tensors).logits

    return _system(setup, classifier, logits)


def _exported(setup: Setup) -> Path:
    """A folder with Optimum's export, the same with ONNX Runtime's transformer fusions where it has them, and int8."""
    folder = setup.cache / "optimum"
    with once(folder) as new:
        if new:
            from optimum.onnxruntime import AutoOptimizationConfig, ORTModelForTokenClassification, ORTOptimizer

            model = ORTModelForTokenClassification.from_pretrained(
                setup.sources[0], export=True, trust_remote_code=setup.trust_remote_code
            )
            model.save_pretrained(new)
            try:
                ORTOptimizer.from_pretrained(model).optimize(AutoOptimizationConfig.O2(), new)
            except NotImplementedError:
                (new / "model_optimized.onnx").symlink_to("model.onnx")
    return folder


def _feed(names: list[str], ids: Array, mask: Array) -> dict[str, Array]:
    return {name: {"input_ids": ids, MASK: mask}.get(name, np.zeros_like(ids)) for name in names}


def _without_weights(setup: Setup) -> Classifier:
    classifier = original(setup)
    del classifier.model
    torch.set_num_threads(1)  # its idle threads would spin on the cores that the other runtime needs
    return classifier


def _onnxruntime(setup: Setup, graph: Path) -> System:
    import onnxruntime

    classifier = _without_weights(setup)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return _system(setup, classifier, lambda *row: torch.from_numpy(session.run(["logits"], _feed(names, *row))[0]))


def optimum(setup: Setup) -> System:
    return _onnxruntime(setup, _exported(setup) / "model_optimized.onnx")


def stock_int8(setup: Setup) -> System:
    from onnxruntime.quantization import quantize_dynamic

    with once(setup.cache / "int8") as new:
        if new:
            quantize_dynamic(_exported(setup) / "model.onnx", new / "model.onnx")
    return _onnxruntime(setup, setup.cache / "int8" / "model.onnx")


def openvino(setup: Setup) -> System:
    graph, classifier = _exported(setup) / "model.onnx", _without_weights(setup)
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # else its import reports to a third party
    from openvino import Core

    # Left alone, it computes in BF16 wherever the CPU has it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": setup.threads}
    compiled = Core().compile_model(graph, "CPU", settings | {"PERFORMANCE_HINT": "LATENCY"})
    request, names = compiled.create_infer_request(), [port.any_name for port in compiled.inputs]
    return _system(setup, classifier, lambda *row: torch.from_numpy(request.infer(_feed(names, *row))[0]))
