"""Multiply quantised rows by packed weights. The epilogue applies the scales, the bias, GELU and the residual."""

from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.functions import gelu
from tachygraph_kernels.cpu.kernels.tile import UNROLL, tile
from tachygraph_kernels.cpu.kernels.vectors import (
    fma,
    inline,
    kernel,
    load,
    load_ints,
    load_one,
    prefetch,
    reader,
    store,
    to_floats,
)
from tachygraph_kernels.cpu.steps import LANES, PART_COLUMNS, VECTOR_BYTES, Matmul

_ROWS, _PANELS, _VNNI = ISA.rows, ISA.panels, ISA.vnni
_COLUMNS = _PANELS * LANES
_SUMS_STRIDE = 4 * _COLUMNS
_PREFETCH_DISTANCE = 8
"""The epilogue prefetches this many rows ahead, because their stride is too large for the hardware prefetcher."""
_read = reader(Matmul)
_tile2, _tile4, _tile6 = (tile(rows, _PANELS, winograd=True, prefetches=True) for rows in (2, 4, _ROWS))
_tile6_int8 = tile(_ROWS, _PANELS, int8=_VNNI, prefetches=True)


@inline
def epilogue(step: Matmul, sums: int, stride: int, first: int, last: int, column: int) -> None:
    """Apply the scales, bias, GELU and residual to the int32 sums of some rows and one panel, and store them."""
    x, left = step.x, step.width - column
    tail = step.weight.address + column // LANES * step.weight.stride + x.words * VECTOR_BYTES
    scales, bias = load(tail, LANES), load(tail + 2 * VECTOR_BYTES, LANES)
    for row in range(first, last):
        v = to_floats(load_ints(sums + (row - first) * stride, LANES))
        v = fma(v * load_one(x.address + row * x.stride + 4 * x.words), scales, bias)
        prefetch(step.out.address + (row + _PREFETCH_DISTANCE) * step.out.stride + 4 * column)
        if step.gelu:
            v = gelu(v)
        if step.residual.address:
            prefetch(step.residual.address + (row + _PREFETCH_DISTANCE) * step.residual.stride + 4 * column)
            v += load(step.residual.address + row * step.residual.stride + 4 * column, left)
        store(step.out.address + row * step.out.stride + 4 * column, v, left)


@kernel
def matmul(record: int, first: int, last: int, part: int, scratch: int) -> None:
    step = _read(record)
    x, w = step.x, step.weight
    tiles = (last - first + _ROWS - 1) // _ROWS
    # Each tile prefetches its share of the next panels, so that the weights stream in while the arithmetic runs.
    pace = min(VECTOR_BYTES, _PANELS * VECTOR_BYTES * UNROLL // tiles + 1)
    for column in range(part * PART_COLUMNS, min(step.width, (part + 1) * PART_COLUMNS), _COLUMNS):
        panel = w.address + column // LANES * w.stride
        ahead = panel + _PANELS * w.stride
        for row in range(first, last, _ROWS):
            a = x.address + row * x.stride
            end = min(last, row + _ROWS)
            if _VNNI and x.per_word == 4:
                _tile6_int8(a, x.stride, panel, w.stride, x.words, scratch, _SUMS_STRIDE, ahead, pace)
            elif end - row > 4:
                _tile6(a, x.stride, panel, w.stride, x.words, scratch, _SUMS_STRIDE, ahead, pace)
            elif end - row > 2:
                _tile4(a, x.stride, panel, w.stride, x.words, scratch, _SUMS_STRIDE, ahead, pace)
            else:
                _tile2(a, x.stride, panel, w.stride, x.words, scratch, _SUMS_STRIDE, ahead, pace)
            ahead += pace * x.words // UNROLL
            for offset in range(0, min(_COLUMNS, step.width - column), LANES):
                epilogue(step, scratch + 4 * offset, _SUMS_STRIDE, row, end, column + offset)
