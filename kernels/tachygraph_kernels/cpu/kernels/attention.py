"""Compute attention for one head of one sequence, with both matmuls in int16.

Keys and values are packed as weights are. Each key, and each column of the values, has a scale of its own. No scale is
shared between sequences, so a result does not depend on its batch.
"""

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.functions import exp2
from tachygraph_kernels.cpu.kernels.packing import pack_int16, panel_correction
from tachygraph_kernels.cpu.kernels.quantising import correct_row, int16_scale, store_int16
from tachygraph_kernels.cpu.kernels.tile import tile
from tachygraph_kernels.cpu.kernels.vectors import (
    Floats,
    copy_word,
    floats,
    fma,
    inline,
    item,
    keep,
    kernel,
    larger,
    largest,
    load,
    load_ints,
    load_one,
    magnitude,
    prefetch,
    reader,
    store,
    store_ints,
    store_one,
    to_floats,
    total,
)
from tachygraph_kernels.cpu.steps import LANES, TILE_ROWS, VECTOR_BYTES, Attention

_PANELS = min(2, ISA.panels)
"""A tile spans at most two panels, because the size of a head is usually a multiple of 32."""
_COLUMNS = _PANELS * LANES
_LOWEST = -3e38
_PEAK = 16383
"""Operands stay within this magnitude, so that the sum of two fits an int16, as Winograd's identity needs."""
_WINOGRAD = sum(1 << row for row in ISA.winograd) if ISA.rows == TILE_ROWS else 0
"""This has a bit for each row of the tile that uses Winograd's identity. AVX2 has too few registers to use it here."""
_PREFETCH_DISTANCE = 8
"""Keys are prefetched this many rows ahead, because their stride is too large for the hardware prefetcher."""
_read, _tile, _padded = reader(Attention), tile(TILE_ROWS, _PANELS, winograd=bool(_WINOGRAD)), inline(steps.padded)


@inline
def _quantise(x: int, size: int, out: int) -> Floats:
    """Quantise one query or key to int16, and return its scale."""
    squares = peak = floats(0)
    for k in range(0, size, LANES):
        v = load(x + 4 * k, size - k)
        squares, peak = fma(v, v, squares), larger(peak, magnitude(v))
    scale = int16_scale(total(squares), largest(peak), size, _PEAK)
    store_int16(x, size, scale, out)
    return scale


@inline
def _softmax_weights(scores: int, count: int, key_scales: int, scale: Floats, out: int) -> Floats:
    """Turn one query's int32 scores into int16 softmax weights, and return their scale."""
    peak = floats(_LOWEST)
    for k in range(0, count, LANES):
        v = to_floats(load_ints(scores + 4 * k, LANES)) * load(key_scales + 4 * k, LANES)
        if count - k < LANES:
            v = keep(v, count - k, _LOWEST)
        store(scores + 4 * k, v, LANES)
        peak = larger(peak, v)
    peak, sums, squares = largest(peak), floats(0), floats(0)
    for k in range(0, count, LANES):
        v = exp2((load(scores + 4 * k, LANES) - peak) * scale)
        store(scores + 4 * k, v, LANES)
        sums, squares = sums + v, fma(v, v, squares)
    step = int16_scale(total(squares), floats(1), count, _PEAK)
    store_int16(scores, _padded(count, LANES), step, out)
    return step / total(sums)


@inline
def _correct_panels(first: int, count: int, words: int) -> None:
    for number in range(count):
        panel = first + number * (words + 2) * VECTOR_BYTES
        store_ints(panel + (words + 1) * VECTOR_BYTES, panel_correction(panel, words))


@kernel
def attention(record: int, sequence: int, head: int, scratch: int) -> None:
    step = _read(record)
    size, start = step.head, 4 * head * step.head
    count, first_key = max(1, item(step.key_counts, sequence)), item(step.key_offsets, sequence)
    head_words, key_words = _padded(size, LANES) // 2, _padded(count, LANES) // 2
    key_columns, head_columns = _padded(count, _COLUMNS), _padded(size, _COLUMNS)
    key_stride, value_stride = (head_words + 2) * VECTOR_BYTES, (key_words + 2) * VECTOR_BYTES
    sums_stride, rows_stride = 4 * max(key_columns, head_columns), 4 * max(key_words, head_words) + VECTOR_BYTES
    keys = scratch + TILE_ROWS * VECTOR_BYTES
    values = keys + key_columns // LANES * key_stride
    key_scales = values + head_columns // LANES * value_stride
    sums = key_scales + 4 * key_columns
    rows = sums + TILE_ROWS * sums_stride

    for k in range(count):
        for line in range(start, start + 4 * size, VECTOR_BYTES):
            prefetch(step.key.address + (first_key + k + _PREFETCH_DISTANCE) * step.key.stride + line)
            prefetch(step.value.address + (first_key + k) * step.value.stride + line)
        store_one(
            key_scales + 4 * k, _quantise(step.key.address + (first_key + k) * step.key.stride + start, size, rows)
        )
        for word in range(head_words):
            copy_word(keys + k // LANES * key_stride + word * VECTOR_BYTES + k % LANES * 4, rows + 4 * word)
    for column in range(0, size, LANES):
        source = step.value.address + first_key * step.value.stride + start + 4 * column
        pack_int16(
            source, step.value.stride, count, size - column, values + column // LANES * value_stride, key_words, _PEAK
        )
    if _WINOGRAD:
        _correct_panels(keys, key_columns // LANES, head_words)
        _correct_panels(values, head_columns // LANES, key_words)

    last = item(step.query_offsets, sequence + 1)
    for first in range(item(step.query_offsets, sequence), last, TILE_ROWS):
        queries = min(TILE_ROWS, last - first)
        for i in range(queries):
            source = step.query.address + (first + i) * step.query.stride + start
            for line in range(0, 4 * size, VECTOR_BYTES):
                prefetch(source + TILE_ROWS * step.query.stride + line)
            store_one(scratch + 4 * i, _quantise(source, size, rows + i * rows_stride) * step.scale)
            if _WINOGRAD >> i & 1:
                correct_row(rows + i * rows_stride, head_words)
        for k in range(0, count, _COLUMNS):
            _tile(
                rows,
                rows_stride,
                keys + k // LANES * key_stride,
                key_stride,
                head_words,
                sums + 4 * k,
                sums_stride,
                0,
                0,
            )
        for i in range(queries):
            scale = _softmax_weights(
                sums + i * sums_stride, count, key_scales, load_one(scratch + 4 * i), rows + i * rows_stride
            )
            store_one(scratch + 4 * i, scale)
            if _WINOGRAD >> i & 1:
                correct_row(rows + i * rows_stride, key_words)
        for column in range(0, size, _COLUMNS):
            panel = values + column // LANES * value_stride
            _tile(rows, rows_stride, panel, value_stride, key_words, sums + 4 * column, sums_stride, 0, 0)
        for column in range(0, size, LANES):
            scales = load(values + column // LANES * value_stride + key_words * VECTOR_BYTES, LANES)
            for i in range(queries):
                v = (
                    to_floats(load_ints(sums + i * sums_stride + 4 * column, LANES))
                    * load_one(scratch + 4 * i)
                    * scales
                )
                store(step.out.address + (first + i) * step.out.stride + start + 4 * column, v, size - column)
