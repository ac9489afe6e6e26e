"""From an ONNX graph to the steps of one size bucket."""

from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tachygraph_kernels.cuda import fp8
from tachygraph_kernels.cuda.builder import Builder
from tachygraph_kernels.cuda.operators import rules
from tachygraph_kernels.cuda.steps import Buffer, Step
from tachygraph_kernels.cuda.values import Axis, Integers, OfBatch
from tachygraph_kernels.errors import BackendError
from tachygraph_kernels.rows import BATCH, MASK, Array, Rows, Signature


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Graph(NamedTuple):
    nodes: list[Node]
    weights: dict[str, Array]


def read_graph(path: Path) -> Graph:
    """External weights are mapped, not read."""
    graph = onnx.load(path, load_external_data=False).graph
    weights: dict[str, Array] = {}
    files: dict[str, Array] = {}
    for tensor in graph.initializer:
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            name, start = Path(place["location"]).name, int(place["offset"])
            if name not in files:
                files[name] = np.asarray(np.memmap(path.with_name(name), mode="r"))
            values = files[name][start : start + int(place["length"])]
            weights[tensor.name] = values.view(helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(tensor.dims)
        else:
            weights[tensor.name] = numpy_helper.to_array(tensor)
    nodes = [
        Node(n.op_type, list(n.input), list(n.output), {a.name: helper.get_attribute_value(a) for a in n.attribute})
        for n in graph.node
    ]
    return Graph(nodes, weights)


class Program(NamedTuple):
    steps: list[Step]
    uploads: list[tuple[Buffer, OfBatch]]
    outputs: dict[str, Buffer]


def _counts(axis: str, rows: Rows) -> Array:
    return np.ones(len(rows), np.int64) if axis == BATCH else rows.counts[axis]


def _input(name: str, axis: str, rows: Rows) -> Array:
    return np.ones(rows.size(axis), np.int8) if name == MASK and name not in rows.inputs else rows.inputs[name]


def needed(nodes: list[Node], outputs: tuple[str, ...]) -> list[Node]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def lower(
    graph: Graph,
    signature: Signature,
    outputs: tuple[str, ...],
    capacities: Mapping[str, int],
    *,
    capability: int,
    weights: dict[Hashable, Buffer],
) -> Program:
    axes = {name: Axis(capacity, partial(_counts, name)) for name, capacity in capacities.items()}
    builder = Builder(axes[BATCH], capability, weights)
    values: dict[str, Any] = {"": None, **graph.weights}
    for name, port in signature.inputs.items():
        values[name] = Integers(axes[port.axis], partial(_input, name, port.axis))
    for node in needed(graph.nodes, outputs):
        if node.operator not in rules():
            raise BackendError(f"the cuda backend has no operator {node.operator}")
        result = rules()[node.operator](builder, *(values[name] for name in node.inputs), **node.attributes)
        values.update(zip(node.outputs, result if isinstance(result, list) else [result], strict=True))
    results = {}
    for name in outputs:
        buffer = builder.buffer(values[name], "float32")
        dense = buffer.stride == buffer.width
        results[name] = (
            buffer if dense else builder.store(values[name], Buffer.new(buffer.rows, buffer.width, "float32"))
        )
    return Program(fp8.without_unread(builder.steps, results.values()), builder.uploads, results)
