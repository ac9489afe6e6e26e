"""Emit the steps for attention and rotary embeddings."""

import math

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu import steps as s
from tachygraph_kernels.cpu.builder import CpuBuilder
from tachygraph_kernels.cpu.steps import Matrix
from tachygraph_kernels.indices import SEQUENCES, Axis, Index
from tachygraph_kernels.rows import Array, Rows


def rotary(builder: CpuBuilder, op: p.Rotary) -> Matrix:
    out, angles = builder.new(op.axis, op.width), map(builder.weights.floats, (op.cosines, op.sines))
    builder.emit(
        op.axis,
        s.Rotary(builder.matrix(op.x), op.width, op.cosines.shape[1], next(angles), next(angles), op.positions, out),
    )
    return out


def _attend(builder: CpuBuilder, record: s.Attention, keys: Axis, heads: int) -> None:
    builder.heads.add((keys, record.head))
    builder.emit(SEQUENCES, record._replace(scale=record.scale * math.log2(math.e)), block=1, parts=heads)


def attention(builder: CpuBuilder, op: p.VarlenAttention) -> Matrix:
    query, key, value = map(builder.matrix, (op.query, op.key, op.value))
    out, offsets = builder.new(op.axis, op.width), (_offsets(op.axis), _offsets(op.key.axis))
    record = s.Attention(query, key, value, *offsets, op.key_counts, op.width // op.heads, op.scale, out)
    _attend(builder, record, op.key.axis, op.heads)
    return out


def pool(builder: CpuBuilder, op: p.AttentionPool) -> Matrix:
    """Pool by treating a sequence's heads as the queries of one attention head that is as wide as `x`."""
    x, width, out = builder.matrix(op.x), op.x.width, builder.new(op.axis, op.width)
    queries, pooled = (each._replace(stride=4 * width) for each in (builder.dense(op.queries), out))
    offsets = _offsets(op.axis, op.width // width), _offsets(op.x.axis)
    _attend(builder, s.Attention(queries, x, x, *offsets, op.key_counts, width, 1.0, pooled), op.x.axis, 1)
    return out


def _scaled_offsets(rows: Rows, axis: Axis, factor: int) -> Array:
    return axis.offsets(rows) * factor


def _offsets(axis: Axis, factor: int = 1) -> Index:
    return Index(SEQUENCES, _scaled_offsets, (axis, factor))
