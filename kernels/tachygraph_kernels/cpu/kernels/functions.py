"""Compute elementary functions on vectors. Each propagates NaN, so that a fault reaches the result."""

from tachygraph_kernels.cpu.kernels.vectors import (
    Floats,
    Ints,
    bits_of,
    fma,
    from_bits,
    inline,
    larger,
    magnitude,
    to_floats,
)

LOG2_E = 1.4426950408889634
_SHIFTER = 1.5 * 2**23
"""Adding this to a small float rounds that float to an integer, which then sits in the low bits of the sum."""
_SHIFTER_BITS = 0x4B400000


@inline
def nearest(x: Floats, scale: Floats) -> Ints:
    """Round x * scale to the nearest integer."""
    return bits_of(fma(x, scale, _SHIFTER)) - _SHIFTER_BITS


@inline
def exp2(x: Floats) -> Floats:
    """Compute 2 ** x for x up to 127, to a relative error of 3e-6.

    Inputs below -60 are clamped, so that the square of a result is never denormal.
    """
    x = larger(-60.0, x)
    shifted = x + (_SHIFTER + 127)
    rest = x - (shifted - (_SHIFTER + 127))
    power = fma(fma(fma(fma(rest, 0.009582853, 0.055906426), rest, 0.24024099), rest, 0.69312418), rest, 1.0)
    return power * from_bits(bits_of(shifted) << 23)


@inline
def log2(x: Floats) -> Floats:
    """Compute log2 of a positive number, by the series of atanh on a mantissa between √½ and √2."""
    exponent = (bits_of(x) - 0x3F3504F3) >> 23
    mantissa = from_bits(bits_of(x) - (exponent << 23))
    t = (mantissa - 1.0) / (mantissa + 1.0)
    series = fma(fma(fma(t * t, 1 / 7, 1 / 5), t * t, 1 / 3), t * t, 1.0)
    return fma(t * series, 2 * LOG2_E, to_floats(exponent)) + (x - x)


@inline
def gelu(x: Floats) -> Floats:
    """Compute the exact GELU, x Φ(x), to within 2e-6. The polynomial is a minimax fit of log2 Φ(-t)."""
    t = magnitude(x)
    tail = fma(fma(fma(fma(t, -0.00048811726, 0.0071988056), t, -0.052146803), t, -0.45959571), t, -1.1510006)
    return larger(0.0, x) - t * exp2(fma(tail, t, -1.0))


@inline
def sigmoid(x: Floats) -> Floats:
    return 1.0 / (exp2(larger(-40.0, x) * -LOG2_E) + 1.0)


@inline
def tanh(x: Floats) -> Floats:
    return fma(sigmoid(x + x), 2.0, -1.0)
