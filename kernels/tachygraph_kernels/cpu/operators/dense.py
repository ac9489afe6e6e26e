"""Emit the steps for matmuls, norms, lookups and the softmax."""

import numpy as np

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu import steps as s
from tachygraph_kernels.cpu.builder import NO_MATRIX, CpuBuilder, columns_from
from tachygraph_kernels.cpu.steps import Matrix, Term
from tachygraph_kernels.indices import Index
from tachygraph_kernels.rows import Array, Rows


def float_input(builder: CpuBuilder, op: p.FloatInput) -> Matrix:
    return builder.combine(op, [Term(Matrix(Index(op.axis, _floats, (op,)), 4 * op.width))])


def gather(builder: CpuBuilder, op: p.Gather) -> Term:
    return Term(builder.table(op.source), op.index)


def columns(builder: CpuBuilder, op: p.Columns) -> Matrix:
    return columns_from(builder.matrix(op.x), op.start)


def concat(builder: CpuBuilder, op: p.Concat) -> Matrix:
    out, start = builder.new(op.axis, op.width), 0
    for part in op.parts:
        builder.store(op.axis, columns_from(out, start), part.width, [builder.results[part]])
        start += part.width
    return out


def linear(builder: CpuBuilder, op: p.Linear) -> Matrix:
    x, int8, floats = builder.matrix(op.x), op.quantisation, builder.weights.floats
    if isinstance(int8, p.Int8):
        weight = builder.weights.panels(op.weight, op.bias, int8.scales)
        quantised = builder.quantise(
            op.axis, x, op.x.width, weight.per_word, floats(int8.mean), floats(int8.gain), int8.rotate
        )
    else:
        weight = builder.weights.panels(op.weight, op.bias)
        quantised = builder.quantised[op.x] = builder.quantised.get(op.x) or builder.quantise(op.axis, x, op.x.width)
    out, residual = builder.new(op.axis, op.width), builder.matrix(op.residual) if op.residual else NO_MATRIX
    builder.multiply(op.axis, quantised, weight, op.width, out, gelu=op.gelu, residual=residual)
    return out


def add_norm(builder: CpuBuilder, op: p.AddNorm) -> Matrix:
    return builder.combine(op, [builder.results[term] for term in op.terms], op.norm)


def softmax(builder: CpuBuilder, op: p.Softmax) -> Matrix:
    builder.emit(op.axis, s.Softmax(builder.matrix(op.x), op.width, out := builder.new(op.axis, op.width)))
    return out


def bits(builder: CpuBuilder, op: p.Bits) -> Matrix:
    builder.emit(
        op.axis, s.Softmax(builder.matrix(op.logits), op.logits.width, out := builder.new(op.axis, 1), op.targets)
    )
    return out


def per_head(builder: CpuBuilder, op: p.PerHead) -> Matrix:
    x, out, (_, depth, width) = builder.matrix(op.x), builder.new(op.axis, op.width), op.weight.shape
    for head, weight in enumerate(op.weight):
        quantised = builder.quantise(op.axis, columns_from(x, head * depth), depth)
        builder.multiply(
            op.axis, quantised, builder.weights.panels(weight, None), width, columns_from(out, head * width)
        )
    return out


def _floats(rows: Rows, op: p.FloatInput) -> Array:
    return rows.inputs[op.name] if op.name in rows.inputs else np.zeros((op.axis.size(rows), op.width), np.float32)
