"""Attention over packed sequences, with no padding and no mask tensor."""

import triton
import triton.language as tl

from tachygraph_kernels.cuda.kernels.overlap import await_inputs
from tachygraph_kernels.cuda.kernels.rowwise import to_fp8


@triton.jit
def _absorb(
    scores: tl.tensor, v: tl.tensor, peak: tl.tensor, total: tl.tensor, mixed: tl.tensor, SCALE: tl.constexpr
) -> tuple:
    """One step of the online softmax, on each query's peak, total weight and weighted values."""
    higher = tl.maximum(peak, tl.max(scores, 1) * SCALE)
    weights, fade = tl.exp2(scores * SCALE - higher[:, None]), tl.exp2(peak - higher)
    return higher, total * fade + tl.sum(weights, 1), tl.dot(weights.to(tl.float16), v, mixed * fade[:, None])


@triton.jit
def attention(
    out: tl.tensor,
    rounded: tl.tensor,
    steps: tl.float32,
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
    """softmax(q @ k.T) @ v for one head and a tile of up to BM queries. SCALE includes log2(e).

    tiles[0, 0] is the number of tiles; each later row is (first query, queries, first key, keys). Programs loop if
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
        mixed = tl.zeros((BM, BD), tl.float32)
        peak, total, mixed = _absorb(scores, v, peak, total, mixed, SCALE)
        for block in range(0, last, BN):
            k = tl.load(k_at + block * K_STRIDE, mask=inside, other=0.0)
            v = tl.load(v_at + block * V_STRIDE, mask=inside, other=0.0)
            peak, total, mixed = _absorb(tl.dot(q, tl.trans(k)), v, peak, total, mixed, SCALE)
        mixed *= (1 / total)[:, None]
        if out is not None:
            result = mixed.to(tl.float16)
            tl.store(out + first * (HEADS * D) + row * (HEADS * D) + column, result, mask=(row < queries) & inside)
        if rounded is not None:
            small = to_fp8(mixed + 0 * mixed, steps)  # an overflow in the values must become NaN, and not saturate
            tl.store(rounded + first * (HEADS * D) + row * (HEADS * D) + column, small, mask=(row < queries) & inside)
        tile += tl.num_programs(0) // HEADS
        if tile <= count:
            first, queries, first_key, keys = _read_tile(tiles, tile)


@triton.jit
def _read_tile(tiles: tl.tensor, tile: tl.tensor) -> tuple:
    at = tiles + 4 * tile
    return tl.load(at).to(tl.int64), tl.load(at + 1), tl.load(at + 2).to(tl.int64), tl.load(at + 3)
