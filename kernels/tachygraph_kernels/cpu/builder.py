"""Collects the steps that compute a program's operators, and the memory that they need."""

from collections.abc import Sequence
from typing import Any

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu import steps as s
from tachygraph_kernels.cpu.steps import Header, Matrix, Rounded, Term
from tachygraph_kernels.cpu.table import Address, Block, Step
from tachygraph_kernels.cpu.weights import Weights
from tachygraph_kernels.indices import Axis
from tachygraph_kernels.rows import Array

NO_MATRIX = Matrix(0, 0)
_ROWWISE_BLOCK = 24
_BLOCK_BYTES = {False: 384 << 10, True: 1600 << 10}
"""The rounded rows that a thread multiplies at a time fit the second-level cache. With Strassen's method they come
from the third, since more rows share each sum of weights."""


def columns_from(x: Matrix, start: int) -> Matrix:
    return Matrix(x.address + 4 * start, x.stride)


def every(x: Matrix, period: int, first: int) -> Matrix:
    """Rows first, first + period, and so on."""
    return Matrix(x.address + first * x.stride, period * x.stride)


class Builder:
    """A result is one Term: a matrix, or rows picked from one."""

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
        self.weights = weights
        self.results: dict[p.Op, Term] = {}
        self.rounded: dict[p.Op, Rounded] = {}
        self.cells: dict[p.Op, Matrix] = {}
        self._read_in_int16 = {op.x for op in ops if isinstance(op, p.Linear) and not op.quantisation}

    def matrix(self, op: p.Op) -> Matrix:
        """The result, with its rows in order."""
        if self.results[op].rows:
            self.results[op] = Term(self.combine(op, [self.results[op]]))
        return self.results[op].source

    def dense(self, op: p.Op) -> Matrix:
        """The result, with nothing between its rows."""
        x = self.matrix(op)
        return x if x.stride == 4 * op.width else self.combine(op, [Term(x)])

    def emit(self, rows: Axis, record: Any, *more: Term, block: int = _ROWWISE_BLOCK, parts: int = 1) -> None:
        self.steps.append((Header(s.KERNELS.index(type(record)), rows, block, parts, 0), record, *more))

    def new(self, axis: Axis, width: int) -> Matrix:
        return Matrix(Address(Block(axis, 4 * width)), 4 * width)

    def new_rounded(self, axis: Axis, width: int, per_word: int = 2) -> Rounded:
        words = s.padded(width, p.HADAMARD_BLOCK) // per_word
        # An odd number of cache lines keeps a tile's rows from competing for one set of the cache.
        stride = (s.padded(4 * words + 8, s.VECTOR_BYTES) // s.VECTOR_BYTES | 1) * s.VECTOR_BYTES
        return Rounded(Address(Block(axis, stride)), stride, words, per_word)

    def store(
        self, rows: Axis, out: Matrix, width: int, terms: Sequence[Term], norm: p.Norm | None = None, **more: Any
    ) -> None:
        if norm:
            more |= {
                "gain": self.weights.floats(norm.gain),
                "shift": self.weights.floats(norm.shift),
                "epsilon": float(norm.epsilon),
            }
        self.emit(rows, s.Combine(out, width, len(terms), **more), *terms)

    def combine(self, op: p.Op, terms: Sequence[Term], norm: p.Norm | None = None, **more: Any) -> Matrix:
        """Compute a result as a sum. If a matmul will read it, the same pass rounds it."""
        out = self.new(op.axis, op.width)
        if op in self._read_in_int16 and op not in self.rounded:
            more["rounded"] = self.rounded[op] = self.new_rounded(op.axis, op.width)
        self.store(op.axis, out, op.width, terms, norm, **more)
        return out

    def round(self, axis: Axis, x: Matrix, width: int, per_word: int = 2, *int8: Any) -> Rounded:
        out = self.new_rounded(axis, width, per_word)
        self.emit(axis, s.Round(x, width, out, *int8))
        return out

    def multiply(
        self,
        axis: Axis,
        x: Rounded,
        weight: Rounded,
        width: int,
        out: Matrix,
        *,
        gelu: bool = False,
        residual: Matrix = NO_MATRIX,
    ) -> None:
        block = max(2 * s.TILE_ROWS, min(s.MATMUL_BLOCK, _BLOCK_BYTES[self.weights.isa.strassen] // x.stride))
        self.scratch = max(self.scratch, s.matmul_scratch(x.words, block))
        self.emit(
            axis,
            s.Matmul(x, weight, width, gelu, residual, out),
            block=block,
            parts=-(-width // s.PART_COLUMNS),
        )
        self.count(axis, x.words * x.per_word * width)

    def count(self, axis: Axis, multiplications: int) -> None:
        self.multiplications[axis] = self.multiplications.get(axis, 0) + multiplications

    def table(self, source: Array | p.Op) -> Matrix:
        return self.matrix(source) if isinstance(source, p.Op) else self.weights.table(source)
