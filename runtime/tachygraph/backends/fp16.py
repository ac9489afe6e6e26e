"""Convert a bundle's graph to FP16, for TensorRT and ONNX Runtime's CUDA provider. Inputs and outputs stay FP32.

No library serves here: NVIDIA's converter imports torch, and ONNX Runtime's and onnxconverter-common's silently clamp
weights that don't fit and fail on masks that hold FP32's lowest number.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper, shape_inference

from tachygraph.bundle import GRAPH, Bundle
from tachygraph.errors import BackendError
from tachygraph_kernels.rows import Array

_LARGEST = float(np.finfo(np.float16).max)
_MASKED = 10_000.0
"""This replaces a mask's "infinite" constant. It leaves room in FP16 for a score to be added."""
_INFINITE = 1e8
_SHAPE_OPERATORS = {"Shape", "Size"}
_TAIL_OPERATORS = {"Identity", "Squeeze", "Softmax", "LogSoftmax", "Sigmoid"}


def serialize(bundle: Bundle) -> bytes:
    """Return the bundle's graph in FP16, as one serialized ONNX model that holds its weights."""
    (graph,) = bundle.graphs(GRAPH)
    model = convert(onnx.load_from_string(graph.model), graph.weights)
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > 0.99 * onnx.checker.MAXIMUM_PROTOBUF:
        raise BackendError("the model has over 2 GB of weights in FP16; run it with precision fp32")
    return model.SerializeToString()


def convert(model: onnx.ModelProto, external: Mapping[str, Array]) -> onnx.ModelProto:
    """Return an FP16 copy of `model`, with its functions inlined. `external` has the weights stored outside it."""
    model = inliner.inline_local_functions(model)
    standard = [each for each in model.opset_import if not each.domain]
    _replace_items(model.opset_import, standard)
    graph = model.graph
    _lift_constants(graph)
    typed = shape_inference.infer_shapes(model).graph
    values = (*typed.input, *typed.value_info, *typed.output)
    floats = {each.name for each in values if each.type.tensor_type.elem_type == TensorProto.FLOAT}
    floats |= {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    in_fp16 = _fp16_nodes(graph)

    stored = {
        tensor.name: external[tensor.name] if tensor.external_data else numpy_helper.to_array(tensor)
        for tensor in graph.initializer
    }
    weights: dict[str, Array] = {}
    nodes: list[onnx.NodeProto] = []
    inputs = {each.name for each in graph.input}
    available = set(inputs)

    def provide(name: str, half: bool) -> str:
        """Return the name of a value in FP16 or FP32, and convert the value the first time that it is needed."""
        wanted = _half_name(name) if half and name in floats else name
        if name in stored and wanted not in weights:
            weights[wanted] = stored[name] if wanted == name else _to_half(stored[name])
        elif name in floats and name not in stored and wanted not in available:
            source = name if half else _half_name(name)
            if half and name not in inputs:  # A mask may hold FP32's lowest number.
                weights["fp16/low"], weights["fp16/high"] = np.array(-_MASKED, "f4"), np.array(_MASKED, "f4")
                source = f"{name}/clipped"
                nodes.append(_node("Clip", [name, "fp16/low", "fp16/high"], source))
            nodes.append(_node("Cast", [source], wanted, to=TensorProto.FLOAT16 if half else TensorProto.FLOAT))
            available.add(wanted)
        return wanted

    for index, node in enumerate(graph.node):
        half = index in in_fp16
        if node.op_type in _SHAPE_OPERATORS:  # Either precision gives the shape, so no cast is added.
            half = node.input[0] in stored or _half_name(node.input[0]) in available
        _rename(node, {name: provide(name, half) for name in _reads(node)})
        if half:
            node.output[:] = [_half_name(name) if name in floats else name for name in node.output]
            _convert_attributes(node)
        available.update(node.output)
        nodes.append(node)
    for output in graph.output:
        provide(output.name, half=False)
    _replace_items(graph.node, nodes)
    _replace_items(graph.value_info, [])
    _replace_items(graph.initializer, [])
    for name, array in weights.items():
        graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def _fp16_nodes(graph: onnx.GraphProto) -> set[int]:
    """Return the indices of the nodes that run in FP16.

    Two kinds of node stay in FP32, because they cost little and need its precision: those that depend on shapes alone,
    such as rotary angles, and the last steps to probabilities.
    """
    varying, in_fp16 = {each.name for each in graph.input}, set()
    tables = {tensor.name for tensor in graph.initializer if len(tensor.dims) > 1}
    for index, node in enumerate(graph.node):
        if node.op_type not in _SHAPE_OPERATORS and not varying.isdisjoint(_reads(node)):
            varying.update(node.output)
            in_fp16.add(index)
        elif node.op_type == "Gather" and node.input[0] in tables:  # TensorRT fuses position and word embeddings.
            in_fp16.add(index)
    read_in_half: set[str] = set()
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type in _TAIL_OPERATORS and read_in_half.isdisjoint(node.output):
            in_fp16.discard(index)
        else:
            read_in_half.update(_reads(node))
    return in_fp16


def _half_name(name: str) -> str:
    return f"{name}/fp16"


def _node(operator: str, inputs: list[str], output: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(operator, inputs, [output], f"to/{output}", **attributes)


def _replace_items(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)


def _to_half(values: Array) -> Array:
    if values.size and max(values.max(), -values.min()) > _LARGEST:
        values = np.where(np.abs(values) >= _INFINITE, np.copysign(_MASKED, values), values)
        if (largest := np.abs(values).max()) > _LARGEST:
            raise BackendError(f"a weight of {largest:g} does not fit FP16; run this model with precision fp32")
    return values.astype(np.float16)


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (each.g for each in node.attribute if each.HasField("g"))


def _reads(node: onnx.NodeProto) -> list[str]:
    """Return the inputs of `node`, and every name that its subgraphs use."""
    return [*node.input, *(name for body in _subgraphs(node) for inner in body.node for name in _reads(inner))]


def _rename(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    node.input[:] = [names[name] for name in node.input]
    for body in _subgraphs(node):
        for inner in body.node:
            _rename(inner, names)


def _lift_constants(graph: onnx.GraphProto) -> None:
    """Turn float Constant nodes into initializers, so that there is one kind of constant to convert."""
    kept = []
    for node in graph.node:
        kind = node.attribute[0] if node.op_type == "Constant" else None
        if kind and kind.name in ("value_float", "value_floats"):
            values = np.array(helper.get_attribute_value(kind), np.float32)
        elif kind and kind.name == "value" and kind.t.data_type == TensorProto.FLOAT:
            values = numpy_helper.to_array(kind.t)
        else:
            kept.append(node)
            continue
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
    _replace_items(graph.node, kept)


def _convert_attributes(node: onnx.NodeProto) -> None:
    """Convert the types and tensors in the attributes of `node` to FP16, including all of any subgraph."""
    if node.op_type == "ConstantOfShape" and not node.attribute:
        node.attribute.append(helper.make_attribute("value", numpy_helper.from_array(np.zeros(1, np.float32))))
    tensors = [each.t for each in node.attribute if each.HasField("t")]
    for each in node.attribute:
        if each.name in ("to", "dtype") and each.i == TensorProto.FLOAT:
            each.i = TensorProto.FLOAT16
    for body in _subgraphs(node):
        _lift_constants(body)
        tensors += body.initializer
        for value in (*body.input, *body.output, *body.value_info):
            if value.type.tensor_type.elem_type == TensorProto.FLOAT:
                value.type.tensor_type.elem_type = TensorProto.FLOAT16
        for inner in body.node:
            _convert_attributes(inner)
    for tensor in tensors:
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(_to_half(numpy_helper.to_array(tensor)), tensor.name))
