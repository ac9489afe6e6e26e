"""Products in int8, with one scale for each token and one for each output channel.

No scale is shared between tokens, so a result does not depend on its batch. Three exact rewrites come first, each
undone in the weights: an input is centred, its channels are balanced against the weights', and after GELU, where a
few channels carry a token's whole signal, it is rotated in blocks, which spreads that signal.
"""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto

from tachygraph_export.graph import Network
from tachygraph_export.quantised.products import Spread, read, wide
from tachygraph_export.rewriting import MICROSOFT, Linear, node, plain, rebuilt, steps
from tachygraph_kernels.rows import Array

_LEVELS = 127
_BLOCK = 32
_HADAMARD = (reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 5) / _BLOCK**0.5).astype(np.float32)
_LEAST_SPREAD = 0.25
"""Of the median channel's. One that was silent in the sample must not be amplified when it speaks."""
_CONSTANTS = {
    "int8/hadamard": _HADAMARD,
    "int8/blocks": np.array([-1, _BLOCK]),
    "int8/last": np.array([-1]),
    "int8/levels": np.array(_LEVELS, np.float32),
    "int8/least": np.array(1e-20, np.float32),
    "int8/one": np.array(1, np.float32),
    "int8/zero": np.array(128, np.uint8),
}


chosen = wide


def quantise(model: onnx.ModelProto, folder: Path, spreads: Mapping[str, Spread]) -> Network:
    """From a graph saved in `folder`. `spreads` is by input."""
    activated = {each.output[0] for each in model.graph.node if each.op_type == "Gelu"}
    wanted, weights = chosen(model.graph), dict(_CONSTANTS)
    nodes: list[NodeProto] = []
    for step in steps(model.graph):
        if not isinstance(step, Linear) or step not in wanted:
            nodes += plain(step)
            continue
        weight, *bias = (read(model.graph, folder, name) for name in (step.weight, step.bias) if name)
        rotate = step.x in activated and len(weight) % _BLOCK == 0
        arrays = _arrays(weight, sum(bias), spreads[step.x], rotate)
        weights |= {f"{step.output}/{name}": values for name, values in arrays.items()}
        nodes += _nodes(step, len(weight), rotate)
    used = {name for each in nodes for name in each.input}
    return Network(rebuilt(model, nodes), {name: values for name, values in weights.items() if name in used})


def _floored(sizes: Array) -> Array:
    return np.maximum(sizes, max(_LEAST_SPREAD * float(np.median(sizes)), 1e-12))


def _arrays(weight: Array, bias: Array | int, spread: Spread, rotate: bool) -> dict[str, Array]:
    """`weight` is [inputs, outputs]."""
    balance = np.sqrt(_floored(spread.deviation) / _floored(np.sqrt(np.square(weight).mean(1)))).astype(np.float32)
    moved = weight * balance[:, None]
    if rotate:
        moved = (_HADAMARD @ moved.reshape(-1, _BLOCK, moved.shape[1])).reshape(moved.shape)
    scales = np.maximum(np.abs(moved).max(0) / _LEVELS, _CONSTANTS["int8/least"])
    return {
        "mean": spread.mean.astype(np.float32),
        "gain": 1 / balance,
        "weight": np.rint(moved / scales).astype(np.int8),
        "scales": scales,
        "bias": (spread.mean @ weight + bias).astype(np.float32),
    }


def _nodes(step: Linear, width: int, rotate: bool) -> list[NodeProto]:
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
    product = op("MatMulIntegerToFloat", levels, weight, "int8/one", scales, "int8/zero", domain=MICROSOFT)
    nodes.append(node("Add", [op("Mul", product, scale), bias], step.output))
    return nodes
