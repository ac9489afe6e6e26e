"""Collect the steps that compute a program's operators, and the memory that those steps need."""

from collections.abc import Sequence
from typing import Any

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu import steps as s
from tachygraph_kernels.cpu.steps import Header, Matrix, Quantised, Term
from tachygraph_kernels.cpu.table import Address, Block, Step
from tachygraph_kernels.cpu.weights import Weights
from tachygraph_kernels.indices import Axis
from tachygraph_kernels.rows import Array

NO_MATRIX = Matrix(0, 0)
_ROWWISE_BLOCK = 24
_BLOCK_BYTES = {False: 384 << 10, True: 1600 << 10}
"""A thread multiplies this many bytes of quantised rows at a time, without and with Strassen's method.

The smaller block fits the L2 cache. Strassen's block comes from L3, so that more rows share each sum of weights.
"""


def columns_from(x: Matrix, start: int) -> Matrix:
    return Matrix(x.address + 4 * start, x.stride)


def strided_rows(x: Matrix, period: int, first: int) -> Matrix:
    """Return a view of rows first, first + period, first + 2 * period, and so on."""
    return Matrix(x.address + first * x.stride, period * x.stride)


class CpuBuilder:
    """The builder collects steps, and holds each operator's result as a Term: a matrix, or rows gathered from one."""

    def __init__(self, ops: Sequence[p.Op], weights: Weights) -> None:
        self.steps: list[Step] = []
        self.loops: list[int] = []
        """Each LSTM has a pair of steps that is repeated for every time step. This lists where those pairs start."""
        self.scratch = 0
        """A thread needs this many bytes of scratch memory for every kernel but attention."""
        self.heads: set[tuple[Axis, int]] = set()
        """The key axis and head size of each attention decide its scratch memory."""
        self.multiplications: dict[Axis, int] = {}
        """This counts the multiplications for one row of each axis, from which a batch's work is estimated."""
        self.weights = weights
        self.results: dict[p.Op, Term] = {}
        self.quantised: dict[p.Op, Quantised] = {}
        self.cells: dict[p.Op, Matrix] = {}
        self._read_in_int16 = {op.x for op in ops if isinstance(op, p.Linear) and not op.quantisation}

    def matrix(self, op: p.Op) -> Matrix:
        """Return the result of `op` as a matrix, and carry out its pending gather if it has one."""
        if self.results[op].rows:
            self.results[op] = Term(self.combine(op, [self.results[op]]))
        return self.results[op].source

    def dense(self, op: p.Op) -> Matrix:
        """Return the result of `op` as a contiguous matrix."""
        x = self.matrix(op)
        return x if x.stride == 4 * op.width else self.combine(op, [Term(x)])

    def emit(self, rows: Axis, record: Any, *more: Term, block: int = _ROWWISE_BLOCK, parts: int = 1) -> None:
        """Append a step over `rows`. Threads share it in work items of `block` rows and one of its `parts`."""
        self.steps.append((Header(s.KERNELS.index(type(record)), rows, block, parts, 0), record, *more))

    def new(self, axis: Axis, width: int) -> Matrix:
        return Matrix(Address(Block(axis, 4 * width)), 4 * width)

    def new_quantised(self, axis: Axis, width: int, per_word: int = 2) -> Quantised:
        words = s.padded(width, p.HADAMARD_BLOCK) // per_word
        # An odd number of cache lines keeps a tile's rows from competing for one set of the cache.
        stride = (s.padded(4 * words + 8, s.VECTOR_BYTES) // s.VECTOR_BYTES | 1) * s.VECTOR_BYTES
        return Quantised(Address(Block(axis, stride)), stride, words, per_word)

    def store(
        self, rows: Axis, out: Matrix, width: int, terms: Sequence[Term], norm: p.Norm | None = None, **more: Any
    ) -> None:
        """Write the sum of `terms`, normalised if `norm` is given, to `out`. `more` has further fields of Combine."""
        if norm:
            more |= {
                "gain": self.weights.floats(norm.gain),
                "shift": self.weights.floats(norm.shift),
                "epsilon": float(norm.epsilon),
            }
        self.emit(rows, s.Combine(out, width, len(terms), **more), *terms)

    def combine(self, op: p.Op, terms: Sequence[Term], norm: p.Norm | None = None, **more: Any) -> Matrix:
        """Compute the result of `op` as the sum of `terms`. If a matmul will read it, the same pass quantises it."""
        out = self.new(op.axis, op.width)
        if op in self._read_in_int16 and op not in self.quantised:
            more["quantised"] = self.quantised[op] = self.new_quantised(op.axis, op.width)
        self.store(op.axis, out, op.width, terms, norm, **more)
        return out

    def quantise(self, axis: Axis, x: Matrix, width: int, per_word: int = 2, *int8: Any) -> Quantised:
        out = self.new_quantised(axis, width, per_word)
        self.emit(axis, s.Quantise(x, width, out, *int8))
        return out

    def multiply(
        self,
        axis: Axis,
        x: Quantised,
        weight: Quantised,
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
        """Return a weight, or the result of an operator, as a matrix from which rows can be gathered."""
        return self.matrix(source) if isinstance(source, p.Op) else self.weights.table(source)
