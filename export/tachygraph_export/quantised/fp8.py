"""Products in FP8 (E4M3), with one static scale for each input and one for each weight.

The graph says so in standard operators. The `cuda` backend runs it on FP8 tensor cores; ONNX Runtime rounds the same
way on any CPU, so an export needs no GPU to measure it.
"""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from tachygraph_export.graph import Network
from tachygraph_export.quantised.products import Spread, read, wide
from tachygraph_export.rewriting import Linear, node, plain, rebuilt, steps
from tachygraph_kernels.rows import Array

_TYPE = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
_LARGEST = 448
_HEADROOM = 4
"""Over the sample's largest value. It costs little, as a float keeps its digits over 14 doublings."""
_ROUNDED_BY = ("LayerNormalization", "Gelu", "Attention")
"""Their kernels round as they write. Any other input would take a pass of its own."""
_ZERO = "fp8/zero"


def chosen(graph: onnx.GraphProto) -> list[Linear]:
    ready = {each.output[0] for each in graph.node if each.op_type in _ROUNDED_BY}
    return [each for each in wide(graph) if each.x in ready]


def _scale(peak: float) -> Array:
    """A power of two, so that scaling is exact."""
    return np.array(2.0 ** math.frexp(peak / _LARGEST)[1], np.float32)


def quantise(model: onnx.ModelProto, folder: Path, spreads: Mapping[str, Spread]) -> Network:
    """From a graph saved in `folder`. `spreads` is by input."""
    wanted, weights = chosen(model.graph), {_ZERO: np.zeros((), _TYPE)}
    nodes: list[NodeProto] = []
    for step in steps(model.graph):
        if isinstance(step, Linear) and step in wanted:
            x, weight = f"{step.x}/fp8", f"{step.weight}/fp8"
            if f"{x}/scale" not in weights:
                weights[f"{x}/scale"] = _scale(_HEADROOM * spreads[step.x].peak.max())
                nodes += [node("QuantizeLinear", [step.x, f"{x}/scale", _ZERO], f"{x}/values"), _scaled(x)]
            values = read(model.graph, folder, step.weight)
            scale = weights[f"{weight}/scale"] = _scale(np.abs(values).max())
            weights[f"{weight}/values"] = (values / scale).astype(_TYPE)
            nodes += [_scaled(weight), *plain(step._replace(x=x, weight=weight))]
        else:
            nodes += plain(step)
    return Network(rebuilt(model, nodes), weights)


def _scaled(name: str) -> NodeProto:
    return node("DequantizeLinear", [f"{name}/values", f"{name}/scale"], name)
