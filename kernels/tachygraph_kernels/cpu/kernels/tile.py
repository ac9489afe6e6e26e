"""Generate the microkernel, which is the inner loop of every matmul, unrolled over a tile of registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.vectors import I8, I16, I32, I64, INT, POINTER, broadcast, call, intrinsic, prefetch
from tachygraph_kernels.cpu.steps import LANES, VECTOR_BYTES

_SUMS, _SHORTS, _BYTES = (ir.VectorType(kind, ISA.lanes * 32 // kind.width) for kind in (I32, I16, I8))
_BITS = 32 * ISA.lanes
_ROW_SLACK = 8
"""The prefetch address gains this many bytes on the reads in each iteration, to cover the padding between rows."""
UNROLL = 4
"""Each iteration of the inner loop consumes this many 32-bit words of a row."""


def _dot(b: Any, sums: Any, x: Any, y: Any, kind: Any) -> Any:
    """Add to `sums` the dot product in each 32-bit lane, of int16 pairs or of unsigned by signed bytes."""
    x, y = b.bitcast(x, kind), b.bitcast(y, kind)
    if ISA.vnni:
        return call(b, f"llvm.x86.avx512.{'vpdpbusd' if kind == _BYTES else 'vpdpwssd'}.{_BITS}", _SUMS, sums, x, y)
    name = "llvm.x86.avx512.pmaddw.d.512" if _BITS == 512 else "llvm.x86.avx2.pmadd.wd"
    return b.add(sums, call(b, name, _SUMS, x, y))


def _fenced(b: Any, sums: Any) -> Any:
    """Return `sums` through an empty asm statement. Without it LLVM reorders a tile's sums, and spills registers."""
    return b.asm(ir.FunctionType(_SUMS, [_SUMS]), "", "=v,0", [sums], side_effect=True)


def tile(
    rows: int,
    panels: int,
    *,
    winograd: bool = False,
    int8: bool = False,
    prefetches: bool = False,
    streams: bool = False,
) -> Any:
    """Return an intrinsic that multiplies `rows` quantised rows by `panels` panels, and stores the int32 sums.

    With `winograd`, the instruction set's chosen rows compute a0·b0 + a1·b1 as (a0 + b1)·(a1 + b0) - a0·a1 - b0·b1. The
    last two terms are the corrections of the row and the column. With `int8`, a word holds four bytes. With
    `prefetches`, each iteration prefetches the line at `ahead`, which then advances by `pace` bytes. With `streams`,
    the loop also prefetches the next tile's rows.
    """
    vectors = [divmod(column, LANES) for column in range(0, panels * LANES, ISA.lanes)]
    uses_winograd = [winograd and row in ISA.winograd for row in range(rows)]
    kind = _BYTES if int8 else _SHORTS

    @intrinsic(types.void, *[INT] * 9)
    def multiply(
        b: Any,
        x: Any,
        x_stride: Any,
        w: Any,
        w_stride: Any,
        words: Any,
        out: Any,
        out_stride: Any,
        ahead: Any,
        pace: Any,
    ) -> None:
        def at(base: Any, stride: Any, row: int, offset: Any, kind: Any) -> Any:
            start = b.gep(b.inttoptr(base, POINTER), [b.mul(stride, I64(row))])
            return b.bitcast(b.gep(start, [offset]), kind.as_pointer())

        def activation(row: int, word: Any) -> Any:
            return broadcast(b, b.load(at(x, x_stride, row, b.mul(word, I64(4)), I32), align=4), ISA.lanes)

        def weights(word: Any) -> list[Any]:
            offset = b.mul(word, I64(VECTOR_BYTES))
            return [b.load(at(w, w_stride, p, b.add(offset, I64(4 * lane)), _SUMS), align=4) for p, lane in vectors]

        def add_shorts(left: Any, right: Any) -> Any:
            return b.add(b.bitcast(left, _SHORTS), b.bitcast(right, _SHORTS))

        sums = [[cgutils.alloca_once_value(b, _SUMS(None)) for _ in vectors] for _ in range(rows)]

        def accumulate_two(pair: list[Any]) -> None:
            columns = list(zip(*map(weights, pair), strict=True))
            for row in range(rows):
                a0, a1 = (activation(row, word) for word in pair)
                for accumulator, (b0, b1) in zip(sums[row], columns, strict=True):
                    for factors in (
                        [(add_shorts(a0, b1), add_shorts(a1, b0))] if uses_winograd[row] else [(a0, b0), (a1, b1)]
                    ):
                        b.store(_fenced(b, _dot(b, b.load(accumulator), *factors, kind)), accumulator)

        def accumulate_one(word: Any) -> None:
            columns = weights(word)
            for row in range(rows):
                a = activation(row, word)
                for accumulator, column in zip(sums[row], columns, strict=True):
                    b.store(_fenced(b, _dot(b, b.load(accumulator), a, column, kind)), accumulator)

        with cgutils.for_range(b, b.udiv(words, I64(UNROLL))) as loop:
            if streams:
                following = b.add(x, b.mul(x_stride, I64(rows)))
                prefetch(b, b.add(following, b.mul(loop.index, I64(4 * UNROLL * rows + _ROW_SLACK))))
            if prefetches:
                prefetch(b, b.add(ahead, b.mul(loop.index, pace)))
            unrolled = [b.add(b.mul(loop.index, I64(UNROLL)), I64(each)) for each in range(UNROLL)]
            if any(uses_winograd):
                for first in range(0, UNROLL, 2):
                    accumulate_two(unrolled[first : first + 2])
            else:
                for word in unrolled:
                    accumulate_one(word)
        corrections = b.add(words, I64(1))
        for row in range(rows):
            for index, (accumulator, column_correction) in enumerate(zip(sums[row], weights(corrections), strict=True)):
                total = (
                    b.sub(b.load(accumulator), column_correction) if int8 or uses_winograd[row] else b.load(accumulator)
                )
                total = b.sub(total, activation(row, corrections)) if uses_winograd[row] else total
                b.store(total, at(out, out_stride, row, I64(index * _BITS // 8), _SUMS), align=4)

    return multiply
