"""These kernels work on each row by itself."""

import triton
import triton.language as tl

from tachygraph_kernels.cuda.kernels.overlap import await_inputs


@triton.jit
def gelu(x: tl.tensor) -> tl.tensor:
    """Compute the exact GELU, x Φ(x), to within 1e-6 and in a third of the instructions that erf takes.

    The polynomial is a minimax fit of log2 Φ(-t).
    """
    t = tl.abs(x)
    tail = -1.0 + t * (-1.1510006 + t * (-0.45959571 + t * (-0.052146803 + t * (0.0071988056 - t * 0.00048811726))))
    return tl.maximum(x, 0.0) - t * tl.exp2(tail)


@triton.jit
def normalise(x: tl.tensor, inside: tl.tensor, WIDTH: tl.constexpr, EPSILON: tl.constexpr) -> tl.tensor:
    """Scale to zero mean and unit variance along the last axis, over the columns that are `inside`."""
    x = tl.where(inside, x, 0.0)
    x = tl.where(inside, x - tl.sum(x, -1, keep_dims=True) / WIDTH, 0.0)
    return x * tl.rsqrt(tl.sum(x * x, -1, keep_dims=True) / WIDTH + EPSILON)


@triton.jit
def to_fp8(x: tl.tensor, inverse_scale: tl.float32) -> tl.tensor:
    """Scale x and round it to FP8. Values beyond the range saturate, and NaN stays NaN."""
    return (x * inverse_scale).to(tl.float8e4nv)


@triton.jit
def combine(
    out: tl.tensor,
    out_fp8: tl.tensor,
    inverse_scale: tl.float32,
    a: tl.tensor,
    a_index: tl.tensor,
    b: tl.tensor,
    b_index: tl.tensor,
    bias: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    rows: tl.int32,
    WIDTH: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    A_STRIDE: tl.constexpr,
    B_STRIDE: tl.constexpr,
    PARTS: tl.constexpr,
    GELU: tl.constexpr,
    EPSILON: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Compute out[r] = norm(gelu(a[a_index[r]] + b[b_index[r]] + bias)). Operands that are None are left out.

    A row of `a` holds PARTS partial sums side by side. Rows past the end repeat the last row, which saves a mask.
    """
    row = tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), rows - 1)[:, None].to(tl.int64)
    column = tl.arange(0, COLUMNS)[None, :]
    inside = column < WIDTH
    a_row = row if a_index is None else tl.load(a_index + row).to(tl.int64)
    b_row = row if b_index is None else tl.load(b_index + row).to(tl.int64)
    x = tl.zeros((ROWS, COLUMNS), tl.float32)
    if bias is not None:
        x += tl.load(bias + column, mask=inside)
    if gain is not None:
        gains, shifts = tl.load(gain + column, mask=inside), tl.load(shift + column, mask=inside)
    await_inputs(OVERLAP)
    for part in tl.static_range(PARTS):
        x += tl.load(a + a_row * A_STRIDE + part * WIDTH + column, mask=inside)
    if b is not None:
        x += tl.load(b + b_row * B_STRIDE + column, mask=inside)
    if GELU:
        x = gelu(x)
    if gain is not None:
        x = normalise(x, inside, WIDTH, EPSILON) * gains + shifts
    if out is not None:
        tl.store(out + row * OUT_STRIDE + column, x.to(out.dtype.element_ty), mask=inside)
    if out_fp8 is not None:
        tl.store(out_fp8 + row * WIDTH + column, to_fp8(x, inverse_scale), mask=inside)


@triton.jit
def softmax(
    out: tl.tensor,
    x: tl.tensor,
    rows: tl.int32,
    WIDTH: tl.constexpr,
    STRIDE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    row = tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), rows - 1)[:, None].to(tl.int64)
    column = tl.arange(0, COLUMNS)[None, :]
    await_inputs(OVERLAP)
    logits = tl.load(x + row * STRIDE + column, mask=column < WIDTH, other=-float("inf")).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits, 1, keep_dims=True))
    tl.store(out + row * WIDTH + column, weights / tl.sum(weights, 1, keep_dims=True), mask=column < WIDTH)
