"""A second graph over the same weights, arranged for ONNX Runtime on the CPU."""

import numpy as np
import onnx
import onnx.inliner
from onnx import NodeProto, TensorProto, numpy_helper

from tachygraph_export import weights
from tachygraph_export.rewriting import Linear, node, plain, rebuilt, steps

_PADS, _LAST = "cpu/pads", "cpu/last"


def arrange(model: onnx.ModelProto, *, packed: bool) -> onnx.ModelProto | None:
    """From a saved lean graph, or its packed form. None if there is nothing to gain."""
    model = _with_gemms(model) if packed else onnx.inliner.inline_local_functions(model)  # to reach the LSTM's product
    roomy = {each.name: view for each in model.graph.initializer if (view := weights.with_slack(each))}
    if not _widen(model.graph, roomy) and not packed:
        return None
    constants = (
        numpy_helper.from_array(np.array([0, weights.SLACK]), _PADS),
        numpy_helper.from_array(np.array([-1]), _LAST),
    )
    return rebuilt(model, model.graph.node, [*roomy.values(), *constants])


def _with_gemms(packed: onnx.ModelProto) -> onnx.ModelProto:
    """Gemm adds a bias at no cost, but takes only matrices."""
    nodes: list[NodeProto] = []
    for step in steps(packed.graph):
        if isinstance(step, Linear) and step.bias:
            nodes.append(node("Gemm", [step.x, step.weight, step.bias], step.output))
        else:
            nodes += plain(step)
    return rebuilt(packed, nodes)


def _widen(graph: onnx.GraphProto, roomy: dict[str, TensorProto]) -> bool:
    """Pad the input of each product whose rows would compete for the cache. Says whether there was one."""
    nodes, found = [], False
    for each in graph.node:
        for attribute in each.attribute:
            found |= attribute.HasField("g") and _widen(attribute.g, roomy)
        if each.op_type in ("MatMul", "Gemm") and each.input[1] in roomy:
            nodes.append(node("Pad", [each.input[0], _PADS, "", _LAST], f"{each.output[0]}/padded"))
            each.input[:2], found = (nodes[-1].output[0], roomy[each.input[1]].name), True
        nodes.append(each)
    del graph.node[:]
    graph.node.extend(nodes)
    return found
