"""Compute attention over packed sequences, with no padding and no mask tensor."""

import triton
import triton.language as tl

from tachygraph_kernels.cuda.kernels.overlap import await_inputs
from tachygraph_kernels.cuda.kernels.rowwise import to_fp8


@triton.jit
def _online_softmax(
    scores: tl.tensor, v: tl.tensor, peak: tl.tensor, total: tl.tensor, attended: tl.tensor, SCALE: tl.constexpr
) -> tuple:
    """Fold one block of keys into each query's running maximum, sum of weights and weighted sum of values."""
    higher = tl.maximum(peak, tl.max(scores, 1) * SCALE)
    weights, rescale = tl.exp2(scores * SCALE - higher[:, None]), tl.exp2(peak - higher)
    return higher, total * rescale + tl.sum(weights, 1), tl.dot(weights.to(tl.float16), v, attended * rescale[:, None])


@triton.jit
def attention(
    out: tl.tensor,
    out_fp8: tl.tensor,
    inverse_scale: tl.float32,
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    tiles: tl.tensor,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    Q_STRIDE: tl.constexpr,
    K_STRIDE: tl.constexpr,
    V_STRIDE: tl.constexpr,
    SCALE: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BD: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Compute softmax(q @ k.T) @ v for one head and a tile of up to BM queries. SCALE includes log2(e).

    tiles[0, 0] is the number of tiles, and each later row is (first query, queries, first key, keys). Programs loop if
    there are more tiles than the grid has room for, so the grid does not depend on how many sequences there are.
    """
    column = (tl.program_id(0) % HEADS) * D + tl.arange(0, BD)[None, :]
    inside = tl.arange(0, BD)[None, :] < D
    row, step = tl.arange(0, BM)[:, None], tl.arange(0, BN)[:, None]
    count, tile = tl.load(tiles), tl.program_id(0) // HEADS + 1
    first, queries, first_key, keys = _read_tile(tiles, tile)
    await_inputs(OVERLAP)
    while tile <= count:
        q = tl.load(query + first * Q_STRIDE + row * Q_STRIDE + column, mask=(row < queries) & inside, other=0.0)
        k_at = key + first_key * K_STRIDE + (step * K_STRIDE + column)
        v_at = value + first_key * V_STRIDE + (step * V_STRIDE + column)
        # The last block goes first, so that the loop over the full ones needs no mask.
        last = (keys - 1) // BN * BN
        k = tl.load(k_at + last * K_STRIDE, mask=(last + step < keys) & inside, other=0.0)
        v = tl.load(v_at + last * V_STRIDE, mask=(last + step < keys) & inside, other=0.0)
        scores = tl.where(last + tl.arange(0, BN)[None, :] < keys, tl.dot(q, tl.trans(k)), -float("inf"))
        peak, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
        attended = tl.zeros((BM, BD), tl.float32)
        peak, total, attended = _online_softmax(scores, v, peak, total, attended, SCALE)
        for block in range(0, last, BN):
            k = tl.load(k_at + block * K_STRIDE, mask=inside, other=0.0)
            v = tl.load(v_at + block * V_STRIDE, mask=inside, other=0.0)
            peak, total, attended = _online_softmax(tl.dot(q, tl.trans(k)), v, peak, total, attended, SCALE)
        attended *= (1 / total)[:, None]
        if out is not None:
            result = attended.to(tl.float16)
            tl.store(out + first * (HEADS * D) + row * (HEADS * D) + column, result, mask=(row < queries) & inside)
        if out_fp8 is not None:
            # An overflow in the values must become NaN, and must not saturate.
            fp8 = to_fp8(attended + 0 * attended, inverse_scale)
            tl.store(out_fp8 + first * (HEADS * D) + row * (HEADS * D) + column, fp8, mask=(row < queries) & inside)
        tile += tl.num_programs(0) // HEADS
        if tile <= count:
            first, queries, first_key, keys = _read_tile(tiles, tile)


@triton.jit
def _read_tile(tiles: tl.tensor, tile: tl.tensor) -> tuple:
    at = tiles + 4 * tile
    return tl.load(at).to(tl.int64), tl.load(at + 1), tl.load(at + 2).to(tl.int64), tl.load(at + 3)
