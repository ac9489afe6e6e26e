"""Rounding a matmul's operands to integers.

A row of activations and a column of weights are each scaled to an L2 norm just below √(2³¹). By Cauchy-Schwarz their
dot product then fits an int32, whatever its partial sums do on the way.
"""

from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.functions import nearest
from tachygraph_kernels.cpu.kernels.vectors import (
    Floats,
    Ints,
    floats,
    fma,
    from_bits,
    hadamard,
    inline,
    ints,
    kernel,
    larger,
    largest,
    load,
    load_bytes,
    load_ints,
    magnitude,
    reader,
    sqrt,
    store,
    store_bytes,
    store_ints,
    store_one,
    store_shorts,
    total,
    total_of_even_lanes,
)
from tachygraph_kernels.cpu.steps import LANES, VECTOR_BYTES, Matrix, Pack, Round, Rounded
from tachygraph_kernels.program import HADAMARD_BLOCK

_NORM = 46300.0
_PEAK = 16383.0
"""The sum of two operands fits an int16, which Winograd's and Strassen's identities need."""
_SMALLEST_SCALE = 1e-18
_WINOGRAD = bool(ISA.winograd)
_read_pack, _read_round = reader(Pack), reader(Round)


@inline
def int16_scale(squares: Floats, peak: Floats, count: int) -> Floats:
    """The value of one step, for so many numbers. Rounding them can add √count / 2 to their norm."""
    norm = fma(sqrt(floats(count)), -0.5, _NORM)
    return larger(larger(peak * (1 / _PEAK), _SMALLEST_SCALE), sqrt(squares) / norm)


@inline
def _pair_products(x: Ints, y: Ints) -> Ints:
    """The dot product of two int16 in each lane."""
    return ((x << 16) >> 16) * ((y << 16) >> 16) + (x >> 16) * (y >> 16)


@kernel
def _correct(row: int, words: int) -> None:
    """Store a row's share of Winograd's correction: the products of its words, two by two."""
    products = ints(0)
    for k in range(0, words, LANES):
        products += _pair_products(load_ints(row + 4 * k, words - k), load_ints(row + 4 * k + 4, words - k - 1))
    store_one(row + 4 * words + 4, from_bits(total_of_even_lanes(products)))


@inline
def to_int16(x: int, width: int, out: int) -> Floats:
    """Round a row of floats, pad it with zeros to whole vectors, and return its scale."""
    squares = peak = floats(0)
    for k in range(0, width, LANES):
        v = load(x + 4 * k, width - k)
        squares, peak = fma(v, v, squares), larger(peak, magnitude(v))
    scale = int16_scale(total(squares), largest(peak), width)
    inverse = 1.0 / scale
    for k in range(0, width, LANES):
        store_shorts(out + 2 * k, nearest(load(x + 4 * k, width - k), inverse))
    return scale


@kernel
def round_row(x: int, width: int, out: Rounded, row: int) -> None:
    """Round one row of a matmul's input to int16."""
    target = out.address + row * out.stride
    store_one(target + 4 * out.words, to_int16(x, width, target))
    if _WINOGRAD:
        _correct(target, out.words)


@kernel
def _round_to_int8(step: Round, row: int, scratch: int) -> None:
    x, width, out = step.x.address + row * step.x.stride, step.width, step.out.address + row * step.out.stride
    peak = faults = floats(0)
    for k in range(0, width, 2 * LANES):
        at, left = 4 * k, width - k
        a = (load(x + at, left) - load(step.mean + at, left)) * load(step.gain + at, left)
        at, left = at + VECTOR_BYTES, left - LANES
        b = (load(x + at, left) - load(step.mean + at, left)) * load(step.gain + at, left)
        if step.rotate:
            a, b = hadamard((a + b) * HADAMARD_BLOCK**-0.5), hadamard((a - b) * HADAMARD_BLOCK**-0.5)
        store(scratch + 4 * k, a, LANES)
        store(scratch + at, b, LANES)
        peak, faults = larger(peak, larger(magnitude(a), magnitude(b))), fma(a + b, 0.0, faults)
    scale = larger(largest(peak) / 127.0, _SMALLEST_SCALE) + total(faults)
    inverse = 1.0 / scale
    for k in range(0, width, LANES):
        levels = nearest(load(scratch + 4 * k, LANES), inverse)
        if step.out.per_word == 4:
            store_bytes(out + k, levels + 128)  # vpdpbusd takes one operand unsigned.
        else:
            store_shorts(out + 2 * k, levels)
    store_one(out + 4 * step.out.words, scale)
    if _WINOGRAD and step.out.per_word == 2:
        _correct(out, step.out.words)


@kernel
def round_rows(record: int, first: int, last: int, scratch: int) -> None:
    step = _read_round(record)
    for row in range(first, last):
        if step.mean:
            _round_to_int8(step, row, scratch)
        else:
            round_row(step.x.address + row * step.x.stride, step.width, step.out, row)


@inline
def pack_int16(x: int, stride: int, depth: int, left: int, panel: int, words: int) -> None:
    """Round up to 16 columns of floats into a panel, with their scales."""
    squares = peak = floats(0)
    for k in range(depth):
        v = load(x + k * stride, left)
        squares, peak = fma(v, v, squares), larger(peak, magnitude(v))
    scale = int16_scale(squares, peak, depth)
    inverse = 1.0 / scale
    for word in range(words):
        at = x + 2 * word * stride
        low = load(at, left) if 2 * word < depth else floats(0)
        high = load(at + stride, left) if 2 * word + 1 < depth else floats(0)
        store_ints(panel + word * VECTOR_BYTES, (nearest(low, inverse) & 0xFFFF) + (nearest(high, inverse) << 16))
    store(panel + words * VECTOR_BYTES, scale, LANES)


@inline
def _pack_int8(x: Matrix, depth: int, column: int, left: int, out: Rounded, panel: int) -> Ints:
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
def pack(record: int, part: int) -> None:
    """Each part is one panel."""
    step = _read_pack(record)
    out, column = step.out, part * LANES
    panel, left, correction = out.address + part * out.stride, max(0, step.width - column), ints(0)
    tail = panel + out.words * VECTOR_BYTES
    if step.scales:
        sums = _pack_int8(step.weight, step.depth, column, left, out, panel)
        store(tail, load(step.scales + 4 * column, left), LANES)
        if out.per_word == 4:
            correction = sums * 128
    else:
        pack_int16(step.weight.address + 4 * column, step.weight.stride, step.depth, left, panel, out.words)
    if _WINOGRAD and out.per_word == 2:
        for at in range(panel, tail, 2 * VECTOR_BYTES):
            correction += _pair_products(load_ints(at, LANES), load_ints(at + VECTOR_BYTES, LANES))
    store_ints(tail + VECTOR_BYTES, correction)
    store(tail + 2 * VECTOR_BYTES, load(step.bias + 4 * column, left) if step.bias else floats(0), LANES)
