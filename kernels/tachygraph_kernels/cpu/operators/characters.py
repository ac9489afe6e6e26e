"""Emit the steps for CANINE's operators. Each of them is a sum of rows whose indices the host computes."""

from collections.abc import Sequence

import numpy as np

from tachygraph_kernels import indices
from tachygraph_kernels import program as p
from tachygraph_kernels.cpu.builder import CpuBuilder, columns_from, strided_rows
from tachygraph_kernels.cpu.steps import Matrix, Term
from tachygraph_kernels.indices import Axis, Index
from tachygraph_kernels.program import RATE
from tachygraph_kernels.rows import Array, Rows


def characters(builder: CpuBuilder, op: p.Characters) -> Matrix:
    buckets = Index(op.axis, _buckets, (op.ids, len(op.table)))
    terms = Term(builder.table(op.table), buckets), Term(builder.table(op.position_table), op.positions)
    scales = Term(builder.table(op.scales), Index(op.axis, _cells, (buckets, op.positions, len(op.position_table))))
    builder.store(op.axis, row_scales := builder.new(op.axis, 1), 1, [scales])
    return builder.combine(op, terms, row_scales=row_scales.address, bias=builder.weights.floats(op.shift))


def groups(builder: CpuBuilder, op: p.Groups) -> Matrix:
    return strided_rows(builder.dense(op.x), RATE, 0)


def molecules(builder: CpuBuilder, op: p.Molecules) -> Matrix:
    first = Term(builder.matrix(op.x), Index(op.axis, _first_characters, (op.axis,)))
    return builder.combine(op, [first, Term(builder.matrix(op.groups), Index(op.axis, _neighbours, (op.axis, -1, 0)))])


def tiles(builder: CpuBuilder, op: p.Tiles) -> Matrix:
    x, molecules, out = builder.matrix(op.x), builder.matrix(op.molecules), builder.new(op.axis, op.width)
    window = [(strided_rows(x, RATE, at % RATE), at // RATE, 0) for at in range(-1, 6)] + [
        (molecules, at, 1) for at in range(3)
    ]
    sources = [Term(source, Index(op.axis, _neighbours, (op.axis, *where))) for source, *where in window]
    for number, factors in enumerate(op.matrix):
        builder.store(op.axis, columns_from(out, number * op.x.width), op.x.width, _weighted_terms(sources, factors))
    return out


def untile(builder: CpuBuilder, op: p.Untile) -> Matrix:
    parts, out = [Term(builder.matrix(part)) for part in op.parts], builder.new(op.axis, op.width)
    for number, factors in enumerate(op.matrix):
        builder.store(
            op.parts[0].axis,
            strided_rows(out, RATE, number),
            op.width,
            _weighted_terms(parts, factors),
            op.norm,
            gelu=True,
        )
    return out


def _weighted_terms(sources: Sequence[Term], factors: Array) -> list[Term]:
    return [term._replace(factor=factor) for term, factor in zip(sources, factors.tolist(), strict=True) if factor]


def _buckets(rows: Rows, ids: Index, count: int) -> Array:
    return ids(rows).astype(np.int64) % count


def _cells(rows: Rows, buckets: Index, positions: Index, stride: int) -> Array:
    return buckets(rows) * stride + positions(rows)


def _first_characters(rows: Rows, groups: Axis) -> Array:
    positions = indices.positions(groups)(rows)
    return np.where(positions == 0, RATE * np.arange(len(positions)), -1)


def _neighbours(rows: Rows, axis: Axis, distance: int, least: int) -> Array:
    """Return the row at `distance` from each row, or -1 if it is in another sequence or at a position below `least`."""
    counts, wanted = axis.counts(rows), indices.positions(axis)(rows) + distance
    return np.where((least <= wanted) & (wanted < counts.repeat(counts)), np.arange(len(wanted)) + distance, -1)
