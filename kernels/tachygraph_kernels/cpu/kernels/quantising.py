"""Quantise a matmul's input to integers.

A row of activations and a column of weights are each scaled to an L2 norm just below √(2³¹). By Cauchy-Schwarz their
dot product then fits an int32, even if its partial sums wrap around. First both are rotated in blocks by a Hadamard
matrix. That preserves their norms and their dot product, and spreads out the outlier channels of a trained network,
which would otherwise set the scale.
"""

from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.functions import nearest
from tachygraph_kernels.cpu.kernels.vectors import (
    Floats,
    dot_shorts,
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
    load_ints,
    magnitude,
    prefetch,
    reader,
    sqrt,
    store,
    store_bytes,
    store_one,
    store_shorts,
    swap_neighbours,
    total,
    total_of_even_lanes,
)
from tachygraph_kernels.cpu.steps import LANES, VECTOR_BYTES, Quantise, Quantised
from tachygraph_kernels.program import HADAMARD_BLOCK

MATMUL_PEAK = 8191
"""Operands stay within this magnitude, so that the sum of four fits an int16.

Strassen's method adds two operands, and Winograd's identity adds two such sums.
"""
WINOGRAD = bool(ISA.winograd)
_NORM = 46300.0
_SMALLEST_SCALE = 1e-18
_PREFETCH_DISTANCE = 2048
_read = reader(Quantise)


@inline
def int16_scale(squares: Floats, peak: Floats, count: int, levels: int) -> Floats:
    """Return the quantisation scale for `count` numbers, from their sum of squares and their largest magnitude.

    No quantised number may exceed `levels`, and rounding can add √count / 2 to their norm. The scale is NaN or infinite
    if any of the numbers is.
    """
    norm = fma(sqrt(floats(count)), -0.5, _NORM)
    return larger(larger(peak * (1 / levels), _SMALLEST_SCALE), sqrt(squares) / norm)


@inline
def store_int16(x: int, count: int, scale: Floats, out: int) -> None:
    """Quantise `count` floats to int16, and pad them with zeros to whole vectors."""
    inverse = 1.0 / scale
    for k in range(0, count, LANES):
        store_shorts(out + 2 * k, nearest(load(x + 4 * k, count - k), inverse))


@inline
def correct_row(row: int, words: int) -> None:
    """Store a row's term of Winograd's correction, which sums the dot products of adjacent pairs of words."""
    sums = ints(0)
    for k in range(0, words, LANES):
        v = load_ints(row + 4 * k, words - k)
        sums += dot_shorts(v, swap_neighbours(v))
    store_one(row + 4 * words + 4, from_bits(total_of_even_lanes(sums)))


@kernel
def quantise_row(x: int, width: int, out: Quantised, row: int, scratch: int) -> None:
    """Rotate one row and quantise it to int16."""
    target, squares, peak = out.address + row * out.stride, floats(0), floats(0)
    for k in range(0, width, HADAMARD_BLOCK):
        a, b = load(x + 4 * k, width - k), load(x + 4 * k + VECTOR_BYTES, width - k - LANES)
        prefetch(x + 4 * k + _PREFETCH_DISTANCE)
        prefetch(x + 4 * k + _PREFETCH_DISTANCE + VECTOR_BYTES)
        a, b = hadamard(a + b), hadamard(a - b)
        store(scratch + 4 * k, a, LANES)
        store(scratch + 4 * k + VECTOR_BYTES, b, LANES)
        squares, peak = squares + fma(a, a, b * b), larger(peak, larger(magnitude(a), magnitude(b)))
    scale = int16_scale(total(squares), largest(peak), 2 * out.words, MATMUL_PEAK)
    store_int16(scratch, 2 * out.words, scale, target)
    # The unnormalised rotations of the row and the weight together multiply the result by HADAMARD_BLOCK.
    store_one(target + 4 * out.words, scale * (1 / HADAMARD_BLOCK))
    if WINOGRAD:
        correct_row(target, out.words)


@kernel
def _quantise_to_int8(step: Quantise, row: int, scratch: int) -> None:
    x, width, out = step.x.address + row * step.x.stride, step.width, step.out.address + row * step.out.stride
    peak = faults = floats(0)
    for k in range(0, width, HADAMARD_BLOCK):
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
    for k in range(0, step.out.words * step.out.per_word, LANES):
        levels = nearest(load(scratch + 4 * k, LANES), inverse)
        if step.out.per_word == 4:
            store_bytes(out + k, levels + 128)  # vpdpbusd takes one operand unsigned.
        else:
            store_shorts(out + 2 * k, levels)
    store_one(out + 4 * step.out.words, scale)
    if WINOGRAD and step.out.per_word == 2:
        correct_row(out, step.out.words)


@kernel
def quantise_rows(record: int, first: int, last: int, scratch: int) -> None:
    step = _read(record)
    for row in range(first, last):
        if step.mean:
            _quantise_to_int8(step, row, scratch)
        else:
            quantise_row(step.x.address + row * step.x.stride, step.width, step.out, row, scratch)
