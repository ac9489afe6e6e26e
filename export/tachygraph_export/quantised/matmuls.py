"""Find the matmuls of a saved native graph that are worth quantising, and rewrite its nodes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from onnx import NodeProto, helper, numpy_helper

from tachygraph_kernels.rows import Array

MICROSOFT = "com.microsoft"
_MIN_WIDTH = 32


class LinearLayer(NamedTuple):
    """A linear layer is a MatMul with a weight, together with the Add of its bias if it has one."""

    x: str
    weight: str
    bias: str | None
    output: str


def steps(graph: onnx.GraphProto) -> Iterator[NodeProto | LinearLayer]:
    """Yield the nodes in order, with the nodes of each `GraphBuilder.linear` joined into one step."""
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    readers = Counter(name for node in graph.node for name in node.input)
    nodes, index = list(graph.node), 0
    while index < len(nodes):
        node, after = nodes[index], nodes[index + 1 : index + 2]
        index += 1
        if node.op_type != "MatMul" or ranks.get(node.input[1]) != 2:
            yield node
        elif _adds_bias(node, after, ranks) and readers[node.output[0]] == 1:
            yield LinearLayer(node.input[0], node.input[1], after[0].input[1], after[0].output[0])
            index += 1
        else:
            yield LinearLayer(node.input[0], node.input[1], None, node.output[0])


def _adds_bias(matmul: NodeProto, after: Sequence[NodeProto], ranks: dict[str, int]) -> bool:
    return any(n.op_type == "Add" and n.input[0] == matmul.output[0] and ranks.get(n.input[1]) == 1 for n in after)


def node(operator: str, inputs: Iterable[str], output: str, **attributes: Any) -> NodeProto:
    return helper.make_node(operator, list(inputs), [output], output, **attributes)


def to_nodes(step: NodeProto | LinearLayer) -> list[NodeProto]:
    if not isinstance(step, LinearLayer):
        return [step]
    if step.bias is None:
        return [node("MatMul", [step.x, step.weight], step.output)]
    matmul = f"{step.output}/product"
    return [node("MatMul", [step.x, step.weight], matmul), node("Add", [matmul, step.bias], step.output)]


def _read(nodes: Iterable[NodeProto]) -> Iterator[str]:
    for each in nodes:
        yield from each.input
        for attribute in each.attribute:
            yield from _read(attribute.g.node)


def with_nodes(model: onnx.ModelProto, nodes: Sequence[NodeProto], tensors: Iterable[onnx.TensorProto] = ()) -> Any:
    """Copy `model` with `nodes` in place of its own. Of its initializers and `tensors`, keep those that they read."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    read = set(_read(nodes))
    del result.graph.node[:], result.graph.initializer[:]
    result.graph.node.extend(nodes)
    result.graph.initializer.extend(each for each in (*model.graph.initializer, *tensors) if each.name in read)
    if all(each.domain != MICROSOFT for each in result.opset_import):
        result.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return result


class ActivationStatistics(NamedTuple):
    """These statistics have one value for each channel of a matmul's input."""

    mean: Array
    deviation: Array
    peak: Array


def quantisable(graph: onnx.GraphProto) -> list[LinearLayer]:
    """Return the matmuls that are worth quantising.

    The output heads are left out, because they are small and no later layer would average out their error.
    """
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    outputs = {each.name for each in graph.output}
    heads = {each.input[0] for each in graph.node if outputs.intersection(each.output)}
    linears = (step for step in steps(graph) if isinstance(step, LinearLayer))
    return [each for each in linears if min(shapes[each.weight]) >= _MIN_WIDTH and each.output not in heads]


def read(graph: onnx.GraphProto, folder: Path, name: str) -> Array:
    """Read the weight `name` of a graph that is saved in `folder`."""
    return numpy_helper.to_array(next(each for each in graph.initializer if each.name == name), str(folder))
