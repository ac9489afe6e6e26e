"""Emit the steps of an LSTM layer. Sequences are sorted longest first, so the active ones are always the first rows."""

import numpy as np

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu import steps as s
from tachygraph_kernels.cpu.builder import CpuBuilder, columns_from
from tachygraph_kernels.cpu.steps import Matrix, Term
from tachygraph_kernels.indices import SEQUENCES, Axis, Index
from tachygraph_kernels.rows import Array, Rows


def lstm(builder: CpuBuilder, op: p.Lstm) -> Matrix:
    units, state, table = op.width, builder.matrix(op.state), builder.table(op.table)
    order, quantised = Index(SEQUENCES, _longest_first, (op.axis,)), builder.new_quantised(SEQUENCES, units)
    first, cells, gates = (builder.new(SEQUENCES, width) for width in (units, units, 4 * units))
    builder.store(SEQUENCES, first, units, [Term(state, order)], quantised=quantised)
    builder.store(SEQUENCES, cells, units, [Term(columns_from(state, units), order)])
    builder.loops.append(len(builder.steps))
    builder.multiply(SEQUENCES, quantised, builder.weights.panels(op.weight, None), 4 * units, gates)
    states, starts = builder.new(op.axis, units), Index(SEQUENCES, _starts, (op.axis, order))
    builder.emit(SEQUENCES, s.Cell(gates, table, op.ids, starts, units, cells, states, quantised), block=1)
    builder.count(op.axis, op.weight.size)
    builder.cells[op] = cells
    return states


def lstm_state(builder: CpuBuilder, op: p.LstmState) -> Matrix:
    out, units, axis = builder.new(op.axis, op.width), op.lstm.width, op.lstm.axis
    builder.store(op.axis, out, units, [Term(builder.matrix(op.lstm), Index(op.axis, _lasts, (axis,)))])
    builder.store(
        op.axis, columns_from(out, units), units, [Term(builder.cells[op.lstm], Index(op.axis, _ranks, (axis,)))]
    )
    return out


def _longest_first(rows: Rows, axis: Axis) -> Array:
    return np.argsort(-axis.counts(rows), kind="stable")


def _ranks(rows: Rows, axis: Axis) -> Array:
    return np.argsort(_longest_first(rows, axis))


def _starts(rows: Rows, axis: Axis, order: Index) -> Array:
    return axis.offsets(rows)[order(rows)]


def _lasts(rows: Rows, axis: Axis) -> Array:
    return axis.offsets(rows)[1:] - 1
