"""Trace a torch module into an ONNX graph."""

import io
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import onnx
import torch

OPSET = 20
"""This is the highest opset that TorchScript's exporter supports."""


def trace(
    module: Any, example: Mapping[str, Any], outputs: Iterable[str], axes: Any, opset: int = OPSET, **options: Any
) -> onnx.ModelProto:
    """Trace `module` on `example`, which has its inputs by name. `axes` and `options` are for `torch.onnx.export`."""
    file = io.BytesIO()
    options |= {"input_names": list(example), "output_names": list(outputs), "dynamic_axes": axes}
    with warnings.catch_warnings(action="ignore"):  # torch warns that TorchScript is the older exporter.
        torch.onnx.export(module, tuple(example.values()), file, dynamo=False, opset_version=opset, **options)
    return onnx.load_from_string(file.getvalue())
