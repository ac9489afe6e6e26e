"""Multiply by one level of Strassen's method, which takes seven matmuls of half the size in place of eight.

In integers it is exact, so it gives the same bits as `matmul`. A is a block of rows, whose quadrants are the halves of
the block and of the depth. B is two neighbouring panels, each split into the halves of the depth. The sums of quadrants
are formed as they are needed, so the weights take no more memory.
"""

import numpy as np

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.matmul import epilogue
from tachygraph_kernels.cpu.kernels.tile import UNROLL, tile
from tachygraph_kernels.cpu.kernels.vectors import (
    add_shorts,
    dot_shorts,
    from_bits,
    inline,
    ints,
    item,
    kernel,
    load_ints,
    reader,
    set_item,
    store_ints,
    store_one,
    swap_neighbours,
    total_of_even_lanes,
)
from tachygraph_kernels.cpu.steps import LANES, PART_COLUMNS, VECTOR_BYTES, Matmul, Quantised

# Each factor is quadrant i + sign * quadrant j, as (i, j, sign). Quadrants are numbered in reading order.
_A = np.array([(0, 3, 1), (2, 3, 1), (0, 0, 0), (3, 3, 0), (0, 1, 1), (2, 0, -1), (1, 3, -1)])
_B = np.array([(0, 3, 1), (0, 0, 0), (1, 3, -1), (2, 0, -1), (3, 3, 0), (0, 1, 1), (2, 3, 1)])
_ROWS = ISA.rows
_MIN_ROWS, _MIN_WORDS = 80, 128
"""Below these sizes, forming the sums costs more than it saves."""
_read, _tile, _padded = (
    reader(Matmul),
    tile(_ROWS, 1, winograd=True, prefetches=True, streams=True),
    inline(steps.padded),
)
_half_stride = inline(steps.half_row_bytes)


@inline
def is_worthwhile(record: int, rows: int) -> bool:
    """Return whether the matmul at `record` is large enough to gain from Strassen's method."""
    step = _read(record)
    return rows >= _MIN_ROWS and step.x.words >= _MIN_WORDS and step.width >= PART_COLUMNS


@kernel
def _sum_rows(x: Quantised, first: int, last: int, half: int, out: int) -> None:
    """Form A's seven factors, `half` rows each. Rows past the last repeat it, since stray values could overflow."""
    words, stride = x.words // 2, _half_stride(x.words)
    for row in range(half):
        upper, lower = x.address + (first + row) * x.stride, x.address + min(last - 1, first + half + row) * x.stride
        for number in range(7):
            i, j, sign = _A[number, 0], _A[number, 1], _A[number, 2]
            a, b = (lower if i & 2 else upper) + (i & 1) * 4 * words, (lower if j & 2 else upper) + (j & 1) * 4 * words
            target, correction = out + (number * half + row) * stride, ints(0)
            for k in range(0, words, LANES):
                v = add_shorts(load_ints(a + 4 * k, words - k), load_ints(b + 4 * k, words - k), sign)
                store_ints(target + 4 * k, v)
                correction += dot_shorts(v, swap_neighbours(v))
            store_one(target + 4 * words + 4, from_bits(total_of_even_lanes(correction)))


@inline
def _sum_panels(w: Quantised, panel: int, number: int, out: int) -> None:
    """Form one of B's factors."""
    size, correction = w.words // 2 * VECTOR_BYTES, ints(0)
    i, j, sign = _B[number, 0], _B[number, 1], _B[number, 2]
    a, b = panel + (i & 1) * w.stride + (i >> 1) * size, panel + (j & 1) * w.stride + (j >> 1) * size
    for at in range(0, size, 2 * VECTOR_BYTES):
        even = add_shorts(load_ints(a + at, LANES), load_ints(b + at, LANES), sign)
        odd = add_shorts(load_ints(a + at + VECTOR_BYTES, LANES), load_ints(b + at + VECTOR_BYTES, LANES), sign)
        store_ints(out + at, even)
        store_ints(out + at + VECTOR_BYTES, odd)
        correction += dot_shorts(even, odd)
    store_ints(out + size + VECTOR_BYTES, correction)


@inline
def _assemble(partials: int, size: int) -> None:
    """Replace the first four of the seven products with the result's quadrants, column by column."""
    for at in range(partials, partials + size, VECTOR_BYTES):
        m1, m2, m3 = load_ints(at, LANES), load_ints(at + size, LANES), load_ints(at + 2 * size, LANES)
        m4, m5 = load_ints(at + 3 * size, LANES), load_ints(at + 4 * size, LANES)
        store_ints(at, m1 + m4 - m5 + load_ints(at + 6 * size, LANES))
        store_ints(at + size, m2 + m4)
        store_ints(at + 2 * size, m3 + m5)
        store_ints(at + 3 * size, m1 - m2 + m3 + load_ints(at + 5 * size, LANES))


@kernel
def strassen(record: int, first: int, last: int, part: int, cached: int, scratch: int) -> None:
    """Compute one work item of a matmul by Strassen's method.

    `cached` points at the record and first row whose factors of A are in the scratch memory, so that the next part of
    the same rows can reuse them.
    """
    step = _read(record)
    w, words, stride = step.weight, step.x.words // 2, _half_stride(step.x.words)
    half = _padded((last - first + 1) // 2, _ROWS)
    partials, size = scratch + (words + 2) * VECTOR_BYTES, half * VECTOR_BYTES
    rows = partials + 7 * size
    if item(cached, 0) != record or item(cached, 1) != first:
        _sum_rows(step.x, first, last, half, rows)
        set_item(cached, 0, record)
        set_item(cached, 1, first)
    pace = 4 * VECTOR_BYTES * UNROLL * _ROWS // (7 * half) + 1
    for column in range(part * PART_COLUMNS, min(step.width, (part + 1) * PART_COLUMNS), 2 * LANES):
        panel = w.address + column // LANES * w.stride
        ahead = panel + 2 * w.stride
        for number in range(7):
            _sum_panels(w, panel, number, scratch)
            for row in range(number * half, (number + 1) * half, _ROWS):
                _tile(
                    rows + row * stride,
                    stride,
                    scratch,
                    0,
                    words,
                    partials + row * VECTOR_BYTES,
                    VECTOR_BYTES,
                    ahead,
                    pace,
                )
                ahead += pace * words // UNROLL
        _assemble(partials, size)
        for offset in range(0, min(2 * LANES, step.width - column), LANES):
            epilogue(step, partials + offset // LANES * 2 * size, VECTOR_BYTES, first, last, column + offset)
