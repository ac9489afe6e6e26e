"""This matmul covers what cuBLASLt does badly or not at all: short inputs, narrow heads, and the exact GELU."""

import triton
import triton.language as tl

from tachygraph_kernels.cuda.kernels.overlap import await_inputs, prefetch
from tachygraph_kernels.cuda.kernels.rowwise import gelu, to_fp8


@triton.jit
def matmul(
    out: tl.tensor,
    out_fp8: tl.tensor,
    inverse_scale: tl.float32,
    x: tl.tensor,
    weight: tl.tensor,
    scale: tl.float32,
    bias: tl.tensor,
    rows: tl.int32,
    N: tl.constexpr,
    K: tl.constexpr,
    X_STRIDE: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    PARTS: tl.constexpr,
    GELU: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Compute out[rows, PARTS * N] = gelu(scale * x[rows, K] @ weight[N, K].T + bias).

    With PARTS above 1 this is split-K, and the partial sums over the slices of K lie side by side.
    """
    DEPTH: tl.constexpr = K // PARTS
    row = tl.program_id(1) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    inner, part = tl.arange(0, BK), tl.program_id(2)
    left = x + tl.minimum(row, rows - 1).to(tl.int64) * X_STRIDE + part * DEPTH + inner[None, :]
    right = weight + tl.minimum(column, N - 1) * K + part * DEPTH
    if bias is not None:
        biases = tl.load(bias + column, mask=column < N)
    if OVERLAP:  # noqa: SIM102
        # The weights are prefetched while the previous kernel is still running.
        if tl.program_id(1) == 0:
            for line in tl.static_range(0, DEPTH, 256):
                prefetch(right + tl.minimum(line + 64 * tl.arange(0, 4)[:, None], DEPTH - 1))
    await_inputs(OVERLAP)
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, DEPTH, BK):
        if DEPTH % BK == 0:
            total = tl.dot(tl.load(left + k), tl.load(right + inner[:, None] + k), total)
        else:
            a = tl.load(left + k, mask=k + inner[None, :] < DEPTH, other=0.0)
            total = tl.dot(a, tl.load(right + inner[:, None] + k, mask=k + inner[:, None] < DEPTH, other=0.0), total)
    if scale is not None:
        total *= scale
    if bias is not None:
        total += biases
    if GELU:
        total = gelu(total)
    if out is not None:
        at = out + row.to(tl.int64) * OUT_STRIDE + part * N + column
        tl.store(at, total.to(out.dtype.element_ty), mask=(row < rows) & (column < N))
    if out_fp8 is not None:
        tl.store(
            out_fp8 + row.to(tl.int64) * N + column, to_fp8(total, inverse_scale), mask=(row < rows) & (column < N)
        )
