"""Quantise matmuls to FP8 (E4M3), with one static scale for each input and one for each weight.

The graph expresses this in standard operators. The `cuda` backend runs it on FP8 tensor cores. ONNX Runtime rounds in
the same way on any CPU, so an export needs no GPU to measure it.
"""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from tachygraph_export.graph import Network
from tachygraph_export.quantised import matmuls
from tachygraph_export.quantised.matmuls import ActivationStatistics, LinearLayer, node, steps, to_nodes, with_nodes
from tachygraph_kernels.rows import Array

_TYPE = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
_LARGEST = 448
_HEADROOM = 4
"""A scale covers this many times the largest calibrated value. That costs little, as E4M3 spans 14 octaves."""
_ROUNDED_BY = ("LayerNormalization", "Gelu", "Attention")
"""The kernels of these operators round to FP8 as they write. Any other input would take a pass of its own."""
_ZERO = "fp8/zero"


def select(graph: onnx.GraphProto) -> list[LinearLayer]:
    ready = {each.output[0] for each in graph.node if each.op_type in _ROUNDED_BY}
    return [each for each in matmuls.quantisable(graph) if each.x in ready]


def _scale(peak: float) -> Array:
    """Return the scale that fits `peak` into FP8. It is a power of two, so that scaling is exact."""
    return np.array(2.0 ** math.frexp(peak / _LARGEST)[1], np.float32)


def quantise(model: onnx.ModelProto, folder: Path, statistics: Mapping[str, ActivationStatistics]) -> Network:
    """Return the FP8 form of `model`, which is saved in `folder`. `statistics` describes each matmul's input."""
    wanted, weights = select(model.graph), {_ZERO: np.zeros((), _TYPE)}
    nodes: list[NodeProto] = []
    for step in steps(model.graph):
        if isinstance(step, LinearLayer) and step in wanted:
            x, weight = f"{step.x}/fp8", f"{step.weight}/fp8"
            if f"{x}/scale" not in weights:
                weights[f"{x}/scale"] = _scale(_HEADROOM * statistics[step.x].peak.max())
                nodes += [node("QuantizeLinear", [step.x, f"{x}/scale", _ZERO], f"{x}/values"), _scaled(x)]
            values = matmuls.read(model.graph, folder, step.weight)
            scale = weights[f"{weight}/scale"] = _scale(np.abs(values).max())
            weights[f"{weight}/values"] = (values / scale).astype(_TYPE)
            nodes += [_scaled(weight), *to_nodes(step._replace(x=x, weight=weight))]
        else:
            nodes += to_nodes(step)
    return Network(with_nodes(model, nodes), weights)


def _scaled(name: str) -> NodeProto:
    return node("DequantizeLinear", [f"{name}/values", f"{name}/scale"], name)
