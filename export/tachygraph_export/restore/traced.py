"""Trace the repository's model, and give it the same ports as the native graph."""

import io
import warnings

import onnx
import torch

from tachygraph_export.graph import Network, redeclare
from tachygraph_export.restore.original import OriginalModel
from tachygraph_export.restore.remote import repository_errors
from tachygraph_kernels.rows import Rows

_OPSET = 18


def build(original: OriginalModel, sample: Rows) -> Network:
    """Trace `original` on `sample`. The probes have other shapes, so they catch any size that the trace hard-codes."""
    signature, file = original.signature, io.BytesIO()
    feed = tuple(map(torch.from_numpy, signature.pad(sample).values()))
    with repository_errors("being traced"), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            original,
            feed,
            file,
            dynamo=False,
            opset_version=_OPSET,
            input_names=list(signature.inputs),
            output_names=list(signature.outputs),
            dynamic_axes={name: {0: "batch", 1: port.axis} for name, port in signature.inputs.items()},
        )
    model = onnx.load_model_from_string(file.getvalue())
    redeclare(model.graph, signature)
    return Network(model, {})
