"""Quantise weights and pack them into panels, by the method that `quantising` applies to rows."""

from tachygraph_kernels.cpu.kernels.functions import nearest
from tachygraph_kernels.cpu.kernels.quantising import MATMUL_PEAK, WINOGRAD, int16_scale
from tachygraph_kernels.cpu.kernels.vectors import (
    Ints,
    dot_shorts,
    floats,
    fma,
    inline,
    ints,
    kernel,
    larger,
    load,
    load_bytes,
    load_ints,
    magnitude,
    prefetch,
    reader,
    store,
    store_ints,
)
from tachygraph_kernels.cpu.steps import LANES, VECTOR_BYTES, Matrix, Pack, Quantised
from tachygraph_kernels.program import HADAMARD_BLOCK

_STAGES = HADAMARD_BLOCK.bit_length() - 1
_read = reader(Pack)


@inline
def pack_int16(x: int, stride: int, depth: int, left: int, panel: int, words: int, levels: int) -> None:
    """Quantise up to 16 float columns into a panel, and store their scales after it."""
    squares = peak = floats(0)
    for k in range(depth):
        v = load(x + k * stride, left)
        squares, peak = fma(v, v, squares), larger(peak, magnitude(v))
    scale = int16_scale(squares, peak, depth, levels)
    inverse = 1.0 / scale
    for word in range(words):
        at = x + 2 * word * stride
        low = load(at, left) if 2 * word < depth else floats(0)
        high = load(at + stride, left) if 2 * word + 1 < depth else floats(0)
        store_ints(panel + word * VECTOR_BYTES, (nearest(low, inverse) & 0xFFFF) + (nearest(high, inverse) << 16))
    store(panel + words * VECTOR_BYTES, scale, LANES)


@inline
def panel_correction(panel: int, words: int) -> Ints:
    """Return the columns' term of Winograd's correction, which sums the dot products of adjacent pairs of words."""
    sums = ints(0)
    for at in range(panel, panel + words * VECTOR_BYTES, 2 * VECTOR_BYTES):
        sums += dot_shorts(load_ints(at, LANES), load_ints(at + VECTOR_BYTES, LANES))
    return sums


@inline
def _rotate(x: Matrix, depth: int, column: int, left: int, out: int, padded_depth: int) -> None:
    """Copy up to 16 columns, and multiply each block of their rows by Sylvester's Hadamard matrix."""
    for block in range(0, padded_depth, HADAMARD_BLOCK):
        for k in range(block, block + HADAMARD_BLOCK):
            prefetch(x.address + (k + HADAMARD_BLOCK) * x.stride + 4 * column)
            store(out + k * VECTOR_BYTES, load(x.address + k * x.stride + 4 * column, left if k < depth else 0), LANES)
        for stage in range(_STAGES):
            distance = 1 << stage
            for number in range(HADAMARD_BLOCK // 2):
                upper = out + (block + number + (number & -distance)) * VECTOR_BYTES
                a, b = load(upper, LANES), load(upper + distance * VECTOR_BYTES, LANES)
                store(upper, a + b, LANES)
                store(upper + distance * VECTOR_BYTES, a - b, LANES)


@inline
def _pack_int8(x: Matrix, depth: int, column: int, left: int, out: Quantised, panel: int) -> Ints:
    """Lay out up to 16 columns of int8 as a panel, and return their sums."""
    bits, sums = 32 // out.per_word, ints(0)
    for word in range(out.words):
        packed = ints(0)
        for k in range(word * out.per_word, min(depth, (word + 1) * out.per_word)):
            levels = load_bytes(x.address + k * x.stride + column, left)
            packed += (levels & ((1 << bits) - 1)) << (k - word * out.per_word) * bits
            sums += levels
        store_ints(panel + word * VECTOR_BYTES, packed)
    return sums


@kernel
def pack(record: int, part: int, scratch: int) -> None:
    """Pack the panel whose number is `part`."""
    step = _read(record)
    out, column = step.out, part * LANES
    panel, left, correction = out.address + part * out.stride, max(0, step.width - column), ints(0)
    tail = panel + out.words * VECTOR_BYTES
    if step.scales:
        sums = _pack_int8(step.weight, step.depth, column, left, out, panel)
        store(tail, load(step.scales + 4 * column, left), LANES)
        if out.per_word == 4:
            correction = sums * 128
    else:
        _rotate(step.weight, step.depth, column, left, scratch, 2 * out.words)
        pack_int16(scratch, VECTOR_BYTES, 2 * out.words, LANES, panel, out.words, MATMUL_PEAK)
    if WINOGRAD and out.per_word == 2:
        correction = panel_correction(panel, out.words)
    store_ints(tail + VECTOR_BYTES, correction)
    store(tail + 2 * VECTOR_BYTES, load(step.bias + 4 * column, left) if step.bias else floats(0), LANES)
