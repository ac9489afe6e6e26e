"""Quantise matmuls to int8, with one scale for each token and one for each output channel.

No scale is shared between tokens, so a result does not depend on its batch. Three exact rewrites come first, and each
is undone in the weights. An input is centred. Its channels are balanced against the weight's, as in SmoothQuant. After
GELU, where a few channels carry a token's whole signal, it is also rotated in blocks by a Hadamard matrix.
"""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto

from tachygraph_export.graph import Network
from tachygraph_export.quantised import matmuls
from tachygraph_export.quantised.matmuls import ActivationStatistics, LinearLayer, node, steps, to_nodes, with_nodes
from tachygraph_kernels.program import HADAMARD_BLOCK
from tachygraph_kernels.rows import Array

_LEVELS = 127
_HADAMARD = (reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 5) / HADAMARD_BLOCK**0.5).astype(np.float32)
_MIN_MAGNITUDE = 0.25
"""A channel's magnitude counts as at least this fraction of the median channel's.

Otherwise a channel that was near zero during calibration would be amplified enormously on other text.
"""
_CONSTANTS = {
    "int8/hadamard": _HADAMARD,
    "int8/blocks": np.array([-1, HADAMARD_BLOCK]),
    "int8/last": np.array([-1]),
    "int8/levels": np.array(_LEVELS, np.float32),
    "int8/least": np.array(1e-20, np.float32),
    "int8/one": np.array(1, np.float32),
    "int8/zero": np.array(128, np.uint8),
}


select = matmuls.quantisable  # Every matmul that is worth quantising can run in int8.


def quantise(model: onnx.ModelProto, folder: Path, statistics: Mapping[str, ActivationStatistics]) -> Network:
    """Return the int8 form of `model`, which is saved in `folder`. `statistics` describes each matmul's input."""
    activated = {each.output[0] for each in model.graph.node if each.op_type == "Gelu"}
    wanted, weights = select(model.graph), dict(_CONSTANTS)
    nodes: list[NodeProto] = []
    for step in steps(model.graph):
        if not isinstance(step, LinearLayer) or step not in wanted:
            nodes += to_nodes(step)
            continue
        weight, *bias = (matmuls.read(model.graph, folder, name) for name in (step.weight, step.bias) if name)
        rotate = step.x in activated and len(weight) % HADAMARD_BLOCK == 0
        arrays = _arrays(weight, sum(bias), statistics[step.x], rotate)
        weights |= {f"{step.output}/{name}": values for name, values in arrays.items()}
        nodes += _nodes(step, len(weight), rotate)
    used = {name for each in nodes for name in each.input}
    return Network(with_nodes(model, nodes), {name: values for name, values in weights.items() if name in used})


def _floored(sizes: Array) -> Array:
    return np.maximum(sizes, max(_MIN_MAGNITUDE * float(np.median(sizes)), 1e-12))


def _arrays(weight: Array, bias: Array | int, statistics: ActivationStatistics, rotate: bool) -> dict[str, Array]:
    """Return the arrays of one int8 matmul, by name. `weight` is [inputs, outputs]."""
    balance = np.sqrt(_floored(statistics.deviation) / _floored(np.sqrt(np.square(weight).mean(1)))).astype(np.float32)
    moved = weight * balance[:, None]
    if rotate:
        moved = (_HADAMARD @ moved.reshape(-1, HADAMARD_BLOCK, moved.shape[1])).reshape(moved.shape)
    scales = np.maximum(np.abs(moved).max(0) / _LEVELS, _CONSTANTS["int8/least"])
    return {
        "mean": statistics.mean.astype(np.float32),
        "gain": 1 / balance,
        "weight": np.rint(moved / scales).astype(np.int8),
        "scales": scales,
        "bias": (statistics.mean @ weight + bias).astype(np.float32),
    }


def _nodes(step: LinearLayer, width: int, rotate: bool) -> list[NodeProto]:
    nodes: list[NodeProto] = []

    def op(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(node(operator, inputs, f"{step.output}/{operator}_{len(nodes)}", **attributes))
        return nodes[-1].output[0]

    mean, gain, weight, scales, bias = (
        f"{step.output}/{each}" for each in ("mean", "gain", "weight", "scales", "bias")
    )
    x = op("Mul", op("Sub", step.x, mean), gain)
    if rotate:
        x = op("Reshape", op("MatMul", op("Reshape", x, "int8/blocks"), "int8/hadamard"), op("Shape", x))
    scale = op("Max", op("Div", op("ReduceMax", op("Abs", x), "int8/last"), "int8/levels"), "int8/least")
    levels = op("QuantizeLinear", x, scale, op("Expand", "int8/zero", op("Shape", scale)), axis=-1, block_size=width)
    matmul = op("MatMulIntegerToFloat", levels, weight, "int8/one", scales, "int8/zero", domain=matmuls.MICROSOFT)
    nodes.append(node("Add", [op("Mul", matmul, scale), bias], step.output))
    return nodes
