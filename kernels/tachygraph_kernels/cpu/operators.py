"""From a program to steps. Each operator has a rule, which gives its result as a sum that is not yet computed."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tachygraph_kernels import indices
from tachygraph_kernels import program as p
from tachygraph_kernels.cpu import steps as s
from tachygraph_kernels.cpu.steps import Header, Matrix, Rounded, Term
from tachygraph_kernels.cpu.table import Address, Block, Step
from tachygraph_kernels.cpu.weights import Weights
from tachygraph_kernels.indices import SEQUENCES, Axis, Index
from tachygraph_kernels.program import RATE
from tachygraph_kernels.rows import Array, Rows

_NO_MATRIX = Matrix(0, 0)
_ROWWISE_BLOCK = 24
_BLOCK_BYTES = {False: 384 << 10, True: 1600 << 10}
"""The rounded rows that a thread multiplies at a time fit the second-level cache. With Strassen's method they come
from the third, since more rows share each sum of weights."""


def _columns(x: Matrix, start: int) -> Matrix:
    return Matrix(x.address + 4 * start, x.stride)


def _every(x: Matrix, period: int, first: int) -> Matrix:
    """Rows first, first + period, and so on."""
    return Matrix(x.address + first * x.stride, period * x.stride)


class Compiler:
    """Collects the steps that compute some operators. A result is one Term: a matrix, or rows picked from one."""

    def __init__(self, ops: Sequence[p.Op], weights: Weights) -> None:
        self.steps: list[Step] = []
        self.loops: list[int] = []
        """The place of each LSTM's pair of steps, which a batch repeats."""
        self.scratch = 0
        """The bytes that a thread needs for anything but attention."""
        self.heads: set[tuple[Axis, int]] = set()
        """The keys' axis and the head size of each attention."""
        self.multiplications: dict[Axis, int] = {}
        """For each row of an axis."""
        self._weights = weights
        self._results: dict[p.Op, Term] = {}
        self._rounded: dict[p.Op, Rounded] = {}
        self._cells: dict[p.Op, Matrix] = {}
        self._read_in_int16 = {op.x for op in ops if isinstance(op, p.Linear) and not op.quantisation}
        for op in ops:
            result = _RULES[type(op)](self, op)
            self._results[op] = Term(result) if isinstance(result, Matrix) else result

    def matrix(self, op: p.Op) -> Matrix:
        """The result, with its rows in order."""
        if self._results[op].index:
            self._results[op] = Term(self._combine(op, [self._results[op]]))
        return self._results[op].source

    def dense(self, op: p.Op) -> Matrix:
        """The result, with nothing between its rows."""
        x = self.matrix(op)
        return x if x.stride == 4 * op.width else self._combine(op, [Term(x)])

    def _emit(self, rows: Axis, record: Any, *more: Term, block: int = _ROWWISE_BLOCK, parts: int = 1) -> None:
        self.steps.append((Header(s.KERNELS.index(type(record)), rows, block, parts, 0), record, *more))

    def _new(self, axis: Axis, width: int) -> Matrix:
        return Matrix(Address(Block(axis, 4 * width)), 4 * width)

    def _new_rounded(self, axis: Axis, width: int, per_word: int = 2) -> Rounded:
        words = s.padded(width, p.HADAMARD_BLOCK) // per_word
        # An odd number of cache lines keeps a tile's rows from competing for one set of the cache.
        stride = (s.padded(4 * words + 8, s.VECTOR_BYTES) // s.VECTOR_BYTES | 1) * s.VECTOR_BYTES
        return Rounded(Address(Block(axis, stride)), stride, words, per_word)

    def _store(
        self, rows: Axis, out: Matrix, width: int, terms: Sequence[Term], norm: p.Norm | None = None, **more: Any
    ) -> None:
        if norm:
            more |= {
                "gain": self._weights.floats(norm.gain),
                "shift": self._weights.floats(norm.shift),
                "epsilon": float(norm.epsilon),
            }
        self._emit(rows, s.Combine(out, width, len(terms), **more), *terms)

    def _combine(self, op: p.Op, terms: Sequence[Term], norm: p.Norm | None = None, **more: Any) -> Matrix:
        """Compute a result as a sum. If a matmul will read it, the same pass rounds it."""
        out = self._new(op.axis, op.width)
        if op in self._read_in_int16 and op not in self._rounded:
            more["rounded"] = self._rounded[op] = self._new_rounded(op.axis, op.width)
        self._store(op.axis, out, op.width, terms, norm, **more)
        return out

    def _round(self, axis: Axis, x: Matrix, width: int, per_word: int = 2, *int8: Any) -> Rounded:
        out = self._new_rounded(axis, width, per_word)
        self._emit(axis, s.Round(x, width, out, *int8))
        return out

    def _multiply(
        self,
        axis: Axis,
        x: Rounded,
        weight: Rounded,
        width: int,
        out: Matrix,
        *,
        gelu: bool = False,
        residual: Matrix = _NO_MATRIX,
    ) -> None:
        block = max(2 * s.TILE_ROWS, min(s.MATMUL_BLOCK, _BLOCK_BYTES[self._weights.isa.strassen] // x.stride))
        self.scratch = max(self.scratch, s.matmul_scratch(x.words, block))
        self._emit(
            axis,
            s.Matmul(x, weight, width, gelu, residual, out),
            block=block,
            parts=-(-width // s.PART_COLUMNS),
        )
        self._count(axis, x.words * x.per_word * width)

    def _count(self, axis: Axis, multiplications: int) -> None:
        self.multiplications[axis] = self.multiplications.get(axis, 0) + multiplications

    def _table(self, source: Array | p.Op) -> Matrix:
        return self.matrix(source) if isinstance(source, p.Op) else self._weights.table(source)

    def input(self, op: p.Input) -> Matrix:
        return self._combine(op, [Term(Matrix(Index(op.axis, _floats, (op,)), 4 * op.width))])

    def gather(self, op: p.Gather) -> Term:
        return Term(self._table(op.source), op.index)

    def columns(self, op: p.Columns) -> Matrix:
        return _columns(self.matrix(op.x), op.start)

    def concat(self, op: p.Concat) -> Matrix:
        out, start = self._new(op.axis, op.width), 0
        for part in op.parts:
            self._store(op.axis, _columns(out, start), part.width, [self._results[part]])
            start += part.width
        return out

    def linear(self, op: p.Linear) -> Matrix:
        x, int8, floats = self.matrix(op.x), op.quantisation, self._weights.floats
        if isinstance(int8, p.Int8):
            weight = self._weights.panels(op.weight, op.bias, int8.scales)
            rounded = self._round(
                op.axis, x, op.x.width, weight.per_word, floats(int8.mean), floats(int8.gain), int8.rotate
            )
        else:
            weight = self._weights.panels(op.weight, op.bias)
            rounded = self._rounded[op.x] = self._rounded.get(op.x) or self._round(op.axis, x, op.x.width)
        out, residual = self._new(op.axis, op.width), self.matrix(op.residual) if op.residual else _NO_MATRIX
        self._multiply(op.axis, rounded, weight, op.width, out, gelu=op.gelu, residual=residual)
        return out

    def add_norm(self, op: p.AddNorm) -> Matrix:
        return self._combine(op, [self._results[term] for term in op.terms], op.norm)

    def softmax(self, op: p.Softmax) -> Matrix:
        self._emit(op.axis, s.Softmax(self.matrix(op.x), op.width, out := self._new(op.axis, op.width)))
        return out

    def bits(self, op: p.Bits) -> Matrix:
        self._emit(
            op.axis, s.Softmax(self.matrix(op.logits), op.logits.width, out := self._new(op.axis, 1), op.targets)
        )
        return out

    def rotary(self, op: p.Rotary) -> Matrix:
        out, angles = self._new(op.axis, op.width), map(self._weights.floats, (op.cosines, op.sines))
        self._emit(
            op.axis,
            s.Rotary(self.matrix(op.x), op.width, op.cosines.shape[1], next(angles), next(angles), op.positions, out),
        )
        return out

    def _attend(self, record: s.Attention, keys: Axis, heads: int) -> None:
        self.heads.add((keys, record.head))
        self._emit(SEQUENCES, record._replace(scale=record.scale * math.log2(math.e)), block=1, parts=heads)

    def attention(self, op: p.VarlenAttention) -> Matrix:
        query, key, value = map(self.matrix, (op.query, op.key, op.value))
        out, offsets = self._new(op.axis, op.width), (_offsets(op.axis), _offsets(op.key.axis))
        record = s.Attention(query, key, value, *offsets, op.key_counts, op.width // op.heads, op.scale, out)
        self._attend(record, op.key.axis, op.heads)
        return out

    def pool(self, op: p.Pool) -> Matrix:
        """A sequence's heads are the queries of one attention head that is as wide as `x`."""
        x, width, out = self.matrix(op.x), op.x.width, self._new(op.axis, op.width)
        queries, pooled = (each._replace(stride=4 * width) for each in (self.dense(op.queries), out))
        offsets = _offsets(op.axis, op.width // width), _offsets(op.x.axis)
        self._attend(s.Attention(queries, x, x, *offsets, op.key_counts, width, 1.0, pooled), op.x.axis, 1)
        return out

    def per_head(self, op: p.PerHead) -> Matrix:
        x, out, (_, depth, width) = self.matrix(op.x), self._new(op.axis, op.width), op.weight.shape
        for head, weight in enumerate(op.weight):
            rounded = self._round(op.axis, _columns(x, head * depth), depth)
            self._multiply(op.axis, rounded, self._weights.panels(weight, None), width, _columns(out, head * width))
        return out

    def characters(self, op: p.Characters) -> Matrix:
        buckets = Index(op.axis, _buckets, (op.ids, len(op.table)))
        terms = Term(self._table(op.table), buckets), Term(self._table(op.places), op.positions)
        scales = Term(self._table(op.scales), Index(op.axis, _cells, (buckets, op.positions, len(op.places))))
        self._store(op.axis, row_scales := self._new(op.axis, 1), 1, [scales])
        return self._combine(op, terms, row_scales=row_scales.address, bias=self._weights.floats(op.shift))

    def groups(self, op: p.Groups) -> Matrix:
        return _every(self.dense(op.x), RATE, 0)

    def molecules(self, op: p.Molecules) -> Matrix:
        first = Term(self.matrix(op.x), Index(op.axis, _first_characters, (op.axis,)))
        return self._combine(op, [first, Term(self.matrix(op.groups), Index(op.axis, _neighbours, (op.axis, -1, 0)))])

    def tiles(self, op: p.Tiles) -> Matrix:
        x, molecules, out = self.matrix(op.x), self.matrix(op.molecules), self._new(op.axis, op.width)
        window = [(_every(x, RATE, at % RATE), at // RATE, 0) for at in range(-1, 6)] + [
            (molecules, at, 1) for at in range(3)
        ]
        sources = [Term(source, Index(op.axis, _neighbours, (op.axis, *where))) for source, *where in window]
        for number, factors in enumerate(op.matrix):
            self._store(op.axis, _columns(out, number * op.x.width), op.x.width, _mixture(sources, factors))
        return out

    def untile(self, op: p.Untile) -> Matrix:
        parts, out = [Term(self.matrix(part)) for part in op.parts], self._new(op.axis, op.width)
        for number, factors in enumerate(op.matrix):
            self._store(
                op.parts[0].axis, _every(out, RATE, number), op.width, _mixture(parts, factors), op.norm, gelu=True
            )
        return out

    def lstm(self, op: p.Lstm) -> Matrix:
        units, state, table = op.width, self.matrix(op.state), self._table(op.table)
        order, rounded = Index(SEQUENCES, _longest_first, (op.axis,)), self._new_rounded(SEQUENCES, units)
        first, cells, gates = (self._new(SEQUENCES, width) for width in (units, units, 4 * units))
        self._store(SEQUENCES, first, units, [Term(state, order)], rounded=rounded)
        self._store(SEQUENCES, cells, units, [Term(_columns(state, units), order)])
        self.loops.append(len(self.steps))
        self._multiply(SEQUENCES, rounded, self._weights.panels(op.weight, None), 4 * units, gates)
        states, starts = self._new(op.axis, units), Index(SEQUENCES, _starts, (op.axis, order))
        self._emit(SEQUENCES, s.Cell(gates, table, op.ids, starts, units, cells, states, rounded), block=1)
        self._count(op.axis, op.weight.size)
        self._cells[op] = cells
        return states

    def lstm_state(self, op: p.LstmState) -> Matrix:
        out, units, axis = self._new(op.axis, op.width), op.lstm.width, op.lstm.axis
        self._store(op.axis, out, units, [Term(self.matrix(op.lstm), Index(op.axis, _lasts, (axis,)))])
        self._store(op.axis, _columns(out, units), units, [Term(self._cells[op.lstm], Index(op.axis, _ranks, (axis,)))])
        return out


def _mixture(sources: Sequence[Term], factors: Array) -> list[Term]:
    return [term._replace(factor=factor) for term, factor in zip(sources, factors.tolist(), strict=True) if factor]


def _floats(rows: Rows, op: p.Input) -> Array:
    return rows.inputs[op.name] if op.name in rows.inputs else np.zeros((op.axis.size(rows), op.width), np.float32)


def _scaled_offsets(rows: Rows, axis: Axis, factor: int) -> Array:
    return axis.offsets(rows) * factor


def _offsets(axis: Axis, factor: int = 1) -> Index:
    return Index(SEQUENCES, _scaled_offsets, (axis, factor))


def _buckets(rows: Rows, ids: Index, count: int) -> Array:
    return ids(rows).astype(np.int64) % count


def _cells(rows: Rows, buckets: Index, positions: Index, places: int) -> Array:
    return buckets(rows) * places + positions(rows)


def _first_characters(rows: Rows, groups: Axis) -> Array:
    positions = indices.positions(groups)(rows)
    return np.where(positions == 0, RATE * np.arange(len(positions)), -1)


def _neighbours(rows: Rows, axis: Axis, distance: int, least: int) -> Array:
    """The row at that distance from each, or -1 if it is of another sequence or its position is below `least`."""
    counts, wanted = axis.counts(rows), indices.positions(axis)(rows) + distance
    return np.where((least <= wanted) & (wanted < counts.repeat(counts)), np.arange(len(wanted)) + distance, -1)


def _longest_first(rows: Rows, axis: Axis) -> Array:
    return np.argsort(-axis.counts(rows), kind="stable")


def _ranks(rows: Rows, axis: Axis) -> Array:
    return np.argsort(_longest_first(rows, axis))


def _starts(rows: Rows, axis: Axis, order: Index) -> Array:
    return axis.offsets(rows)[order(rows)]


def _lasts(rows: Rows, axis: Axis) -> Array:
    return axis.offsets(rows)[1:] - 1


_RULES: dict[type, Callable[[Compiler, Any], Matrix | Term]] = {
    p.Input: Compiler.input,
    p.Gather: Compiler.gather,
    p.Columns: Compiler.columns,
    p.Concat: Compiler.concat,
    p.Linear: Compiler.linear,
    p.AddNorm: Compiler.add_norm,
    p.Softmax: Compiler.softmax,
    p.Bits: Compiler.bits,
    p.Rotary: Compiler.rotary,
    p.VarlenAttention: Compiler.attention,
    p.Pool: Compiler.pool,
    p.PerHead: Compiler.per_head,
    p.Characters: Compiler.characters,
    p.Groups: Compiler.groups,
    p.Molecules: Compiler.molecules,
    p.Tiles: Compiler.tiles,
    p.Untile: Compiler.untile,
    p.Lstm: Compiler.lstm,
    p.LstmState: Compiler.lstm_state,
}
