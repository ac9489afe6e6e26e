"""A token classifier's graph for ONNX Runtime on the CPU: rows lie end to end, with no padding or mask."""

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

from tachygraph.bundle import BOUNDS, PLACES
from tachygraph_export.graph import DOMAIN, OPSET
from tachygraph_export.rewriting import MICROSOFT, Linear, node, rebuilt, steps
from tachygraph_kernels.rows import LENGTH, MASK, Signature

_BY_TOKEN = {"Gather", "Add", "MatMul", "Gelu", "LayerNormalization", "Softmax", "Identity", "Split"}
_REWRITTEN = {"Positions", "KeyMask", "Attention"}
_FLASH_FROM = 192
"""MultiHeadAttention keeps its scores in the cache, which pays from about this length."""

# `x` has queries, keys and values side by side.
_ROW_ATTENTION = f"""RowAttention <heads> (x, bounds, columns) => (mixed) {{
    one = Constant <value_int = 1> ()
    size = Size(bounds)
    count = Sub(size, one)
    none = SequenceEmpty <dtype = 1> ()
    all = Loop <body = row (int64 index, bool going, seq(float) before) => (bool again, seq(float) after) {{
        again = Identity(going)
        zero = Constant <value_ints = [0]> ()
        step = Constant <value_ints = [1]> ()
        this = Unsqueeze(index, zero)
        next = Add(this, step)
        start = Gather(bounds, this)
        end = Gather(bounds, next)
        c0, c1, c2, c3 = Split <num_outputs = 4> (columns)
        q0 = Concat <axis = 0> (start, c0)
        k0 = Concat <axis = 0> (start, c1)
        v0 = Concat <axis = 0> (start, c2)
        q1 = Concat <axis = 0> (end, c1)
        k1 = Concat <axis = 0> (end, c2)
        v1 = Concat <axis = 0> (end, c3)
        qs = Slice(x, q0, q1)
        ks = Slice(x, k0, k1)
        vs = Slice(x, v0, v1)
        q = Unsqueeze(qs, zero)
        k = Unsqueeze(ks, zero)
        v = Unsqueeze(vs, zero)
        length = Sub(end, start)
        least = Constant <value_ints = [{_FLASH_FROM}]> ()
        short = Less(length, least)
        one_row = If <
            then_branch = whole () => (float[1, n, w] a) {{
                a = Attention <q_num_heads: int = @heads, kv_num_heads: int = @heads> (q, k, v)
            }},
            else_branch = flash () => (float[1, n, w] b) {{
                b = {MICROSOFT}.MultiHeadAttention <num_heads: int = @heads> (q, k, v)
            }}
        > (short)
        flat = Squeeze(one_row, zero)
        after = SequenceInsert(before, flat)
    }}> (count, "", none)
    mixed = ConcatFromSequence <axis = 0> (all)
}}"""


def pack(model: onnx.ModelProto, signature: Signature) -> onnx.ModelProto | None:
    """From a saved lean graph, if attention is all that joins its tokens. Its values become [tokens, width]."""
    graph = model.graph
    ports = (*signature.inputs.values(), *signature.outputs.values())
    if any(port.axis != LENGTH for port in ports) or {each.op_type for each in graph.node} - _BY_TOKEN - _REWRITTEN:
        return None
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    widths = {each.output: shapes[each.weight][1] for each in steps(graph) if isinstance(each, Linear)}
    wholes = {tuple(each.output): each.input[0] for each in graph.node if each.op_type == "Split"}
    nodes, tensors = [], []
    for each in graph.node:
        if each.op_type == "Positions":
            nodes.append(node("Identity", [PLACES], each.output[0]))
        elif each.op_type == "Attention":
            whole, columns = wholes[tuple(each.input[:3])], f"{each.name}/columns"
            tensors.append(numpy_helper.from_array(np.arange(4) * (widths[whole] // 3), columns))
            heads = helper.get_node_attr_value(each, "q_num_heads")
            nodes.append(node("RowAttention", [whole, BOUNDS, columns], each.output[0], domain=DOMAIN, heads=heads))
        elif each.op_type not in ("KeyMask", "Split"):
            nodes.append(each)

    packed = rebuilt(model, nodes, tensors)
    imports = f'["" : {OPSET}, "{MICROSOFT}" : 1]'
    function = onnx.parser.parse_function(f'<domain: "{DOMAIN}", opset_import: {imports}> {_ROW_ATTENTION}')
    del packed.functions[:], packed.graph.input[:], packed.graph.output[:]
    packed.functions.append(function)
    for name in (*(name for name in signature.inputs if name != MASK), PLACES):
        packed.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["tokens"]))
    packed.graph.input.append(helper.make_tensor_value_info(BOUNDS, TensorProto.INT64, ["bounds"]))
    for name, port in signature.outputs.items():
        packed.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["tokens", port.width]))
    return packed
