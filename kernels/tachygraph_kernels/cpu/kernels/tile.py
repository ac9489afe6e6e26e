"""The register tile: the one inner loop of every matmul, unrolled for the instruction set."""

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
"""Bytes a turn by which fetching runs faster than reading, to cover what lies between the rows."""
TURN = 4
"""The words that one turn of the loop takes."""


def _dot(b: Any, sums: Any, x: Any, y: Any, kind: Any) -> Any:
    """sums + the dot product of the int16, or of the unsigned by the signed bytes, in each 32-bit lane."""
    x, y = b.bitcast(x, kind), b.bitcast(y, kind)
    if ISA.vnni:
        return call(b, f"llvm.x86.avx512.{'vpdpbusd' if kind == _BYTES else 'vpdpwssd'}.{_BITS}", _SUMS, sums, x, y)
    name = "llvm.x86.avx512.pmaddw.d.512" if _BITS == 512 else "llvm.x86.avx2.pmadd.wd"
    return b.add(sums, call(b, name, _SUMS, x, y))


def _pinned(b: Any, sums: Any) -> Any:
    """The same value. Without this fence LLVM reorders the sums of a tile, and runs out of registers."""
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
    """An intrinsic that stores the int32 sums of so many rounded rows times so many panels.

    With `winograd`, the instruction set's chosen rows take a0·b0 + a1·b1 as (a0 + b1)·(a1 + b0) - a0·a1 - b0·b1. The
    last two terms are the corrections of the row and the column. With `prefetches`, each turn of the loop fetches the
    line at `ahead`, which then moves on by `pace` bytes. With `streams`, the loop also fetches the next tile's rows.
    """
    vectors = [divmod(column, LANES) for column in range(0, panels * LANES, ISA.lanes)]
    traded = [winograd and row in ISA.winograd for row in range(rows)]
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
                for place, (b0, b1) in zip(sums[row], columns, strict=True):
                    for factors in [(add_shorts(a0, b1), add_shorts(a1, b0))] if traded[row] else [(a0, b0), (a1, b1)]:
                        b.store(_pinned(b, _dot(b, b.load(place), *factors, kind)), place)

        def accumulate_one(word: Any) -> None:
            columns = weights(word)
            for row in range(rows):
                a = activation(row, word)
                for place, column in zip(sums[row], columns, strict=True):
                    b.store(_pinned(b, _dot(b, b.load(place), a, column, kind)), place)

        with cgutils.for_range(b, b.udiv(words, I64(TURN))) as loop:
            if streams:
                following = b.add(x, b.mul(x_stride, I64(rows)))
                prefetch(b, b.add(following, b.mul(loop.index, I64(4 * TURN * rows + _ROW_SLACK))))
            if prefetches:
                prefetch(b, b.add(ahead, b.mul(loop.index, pace)))
            turn = [b.add(b.mul(loop.index, I64(TURN)), I64(each)) for each in range(TURN)]
            if any(traded):
                for first in range(0, TURN, 2):
                    accumulate_two(turn[first : first + 2])
            else:
                for word in turn:
                    accumulate_one(word)
        corrections = b.add(words, I64(1))
        for row in range(rows):
            for index, (place, of_column) in enumerate(zip(sums[row], weights(corrections), strict=True)):
                total = b.sub(b.load(place), of_column) if int8 or traded[row] else b.load(place)
                total = b.sub(total, activation(row, corrections)) if traded[row] else total
                b.store(total, at(out, out_stride, row, I64(index * _BITS // 8), _SUMS), align=4)

    return multiply
