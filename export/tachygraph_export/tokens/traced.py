"""Trace a token classifier that has no native graph with Optimum, and give it the native graph's ports."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import transformers
from onnx import helper, numpy_helper

from tachygraph.errors import ExportError, needs_extra
from tachygraph_export.graph import Network, redeclare
from tachygraph_kernels.rows import Signature

_OPSET = 18
"""This opset has LayerNormalization as one operator, which FP16 needs."""


def build(model: Any, signature: Signature) -> Network:
    onnx_model = _trace(model)
    graph = onnx_model.graph
    nodes = [*graph.node, helper.make_node("Softmax", ["logits"], ["probabilities"], "probabilities", axis=-1)]
    for name in {each.name for each in graph.input} - set(signature.inputs):
        if name != "token_type_ids":
            raise ExportError(f"a {type(model).__name__} needs the input {name}, which plain text does not give")
        zero = numpy_helper.from_array(np.zeros(1, np.int64))
        nodes[:0] = [
            helper.make_node("Shape", ["input_ids"], [f"{name}_shape"], f"{name}_shape"),
            helper.make_node("ConstantOfShape", [f"{name}_shape"], [name], name, value=zero),
        ]
    del graph.node[:]
    graph.node.extend(nodes)
    redeclare(graph, signature)
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    del graph.initializer[:]
    return Network(onnx_model, weights)


def _trace(model: Any) -> onnx.ModelProto:
    kind = type(model).__name__
    with needs_extra("export", f"this {kind} has no native graph, and exporting it", ExportError):
        try:
            from optimum.exporters.onnx import export, model_configs  # noqa: F401 (this registers architectures)
            from optimum.exporters.tasks import TasksManager
        except Exception as error:  # A lazy import can wrap its ImportError in another kind of error.
            if transformers.__version__.startswith("4."):
                raise
            raise ExportError(
                f"this {kind} has no native graph, so Optimum must trace it. Optimum needs transformers 4, and "
                f'{transformers.__version__} is installed. Run `pip install optimum-onnx "transformers<5"`, here or in '
                "a separate environment for exporting. The bundle runs without either"
            ) from error
    # The parity check decides whether the trace is correct, so its warnings are dropped.
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        path = Path(scratch, "traced.onnx")
        try:
            describe = TasksManager.get_exporter_config_constructor(
                "onnx", model, task="token-classification", library_name="transformers"
            )
            export(model, describe(model.config), path, opset=_OPSET, disable_dynamic_axes_fix=True)
        except Exception as error:  # Optimum and the tracer raise many kinds of error.
            reason = str(error).partition("\n")[0]
            raise ExportError(f"Optimum can't export this {kind}: {reason}") from error
        return onnx.load(path)
