"""The matmul of rounded rows and packed weights, with scales, bias, GELU and the residual in its epilogue."""

from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.functions import gelu
from tachygraph_kernels.cpu.kernels.tile import TURN, tile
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
_AHEAD = 8
"""Rows lie too far apart for the processor to foresee, so the epilogue fetches them so many ahead."""
_read = reader(Matmul)
_two, _four, _six = (tile(rows, _PANELS, winograd=True, prefetches=True) for rows in (2, 4, _ROWS))
_six_of_bytes = tile(_ROWS, _PANELS, int8=_VNNI, prefetches=True)


@inline
def finish(step: Matmul, sums: int, stride: int, first: int, last: int, column: int) -> None:
    """Turn the int32 sums of some rows and one panel into results."""
    x, left = step.x, step.width - column
    tail = step.weight.address + column // LANES * step.weight.stride + x.words * VECTOR_BYTES
    scales, bias = load(tail, LANES), load(tail + 2 * VECTOR_BYTES, LANES)
    for row in range(first, last):
        v = to_floats(load_ints(sums + (row - first) * stride, LANES))
        v = fma(v * load_one(x.address + row * x.stride + 4 * x.words), scales, bias)
        prefetch(step.out.address + (row + _AHEAD) * step.out.stride + 4 * column)
        if step.gelu:
            v = gelu(v)
        if step.residual.address:
            prefetch(step.residual.address + (row + _AHEAD) * step.residual.stride + 4 * column)
            v += load(step.residual.address + row * step.residual.stride + 4 * column, left)
        store(step.out.address + row * step.out.stride + 4 * column, v, left)


@kernel
def matmul(record: int, first: int, last: int, part: int, scratch: int) -> None:
    step = _read(record)
    x, w = step.x, step.weight
    tiles = (last - first + _ROWS - 1) // _ROWS
    # Each tile fetches its share of the next panels, so that weights stream in from memory behind the arithmetic.
    pace = min(VECTOR_BYTES, _PANELS * VECTOR_BYTES * TURN // tiles + 1)
    for column in range(part * PART_COLUMNS, min(step.width, (part + 1) * PART_COLUMNS), _COLUMNS):
        panel = w.address + column // LANES * w.stride
        ahead = panel + _PANELS * w.stride
        for row in range(first, last, _ROWS):
            a = x.address + row * x.stride
            end = min(last, row + _ROWS)
            if _VNNI and x.per_word == 4:
                _six_of_bytes(a, x.stride, panel, w.stride, x.words, scratch, _SUMS_STRIDE, ahead, pace)
            elif end - row > 4:
                _six(a, x.stride, panel, w.stride, x.words, scratch, _SUMS_STRIDE, ahead, pace)
            elif end - row > 2:
                _four(a, x.stride, panel, w.stride, x.words, scratch, _SUMS_STRIDE, ahead, pace)
            else:
                _two(a, x.stride, panel, w.stride, x.words, scratch, _SUMS_STRIDE, ahead, pace)
            ahead += pace * x.words // TURN
            for offset in range(0, min(_COLUMNS, step.width - column), LANES):
                finish(step, scratch + 4 * offset, _SUMS_STRIDE, row, end, column + offset)
