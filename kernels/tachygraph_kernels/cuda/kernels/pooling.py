"""Compute attention for one query per sequence, with the key and value projections moved to the query's side."""

import triton
import triton.language as tl

from tachygraph_kernels.cuda.kernels.overlap import await_inputs


@triton.jit
def per_head(
    out: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    HEADS: tl.constexpr,
    K: tl.constexpr,
    N: tl.constexpr,
    X_STRIDE: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Compute out[:, h] = x[:, h] @ weight[h]. x is [rows, HEADS, K] and weight is [HEADS, K, N].

    BLOCK must divide the number of rows, K and N.
    """
    step, head = tl.arange(0, BLOCK), tl.program_id(2)
    row = (tl.program_id(0) * BLOCK + step[:, None]).to(tl.int64)
    column = tl.program_id(1) * BLOCK + step[None, :]
    left, right = x + row * X_STRIDE + head * K + step[None, :], weight + (head * K + step[:, None]) * N + column
    await_inputs(OVERLAP)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, K, BLOCK):
        total = tl.dot(tl.load(left + k), tl.load(right + k * N), total)
    tl.store(out + (row * HEADS + head) * N + column, total.to(tl.float16))


@triton.jit
def pool(
    out: tl.tensor,
    queries: tl.tensor,
    x: tl.tensor,
    spans: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    Q_STRIDE: tl.constexpr,
    X_STRIDE: tl.constexpr,
    BH: tl.constexpr,
    KEYS: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Compute out[s] = softmax(queries[s] @ own.T) @ own, where `own` is the rows of sequence s in x.

    `queries` is [sequences, HEADS, WIDTH]. spans[s] has the first of those rows and their number, which is at most
    KEYS.
    """
    sequence = tl.program_id(0).to(tl.int64)
    first, count = tl.load(spans + 2 * sequence).to(tl.int64), tl.load(spans + 2 * sequence + 1)
    head, key, column = tl.arange(0, BH)[:, None], tl.arange(0, KEYS), tl.arange(0, BLOCK)[None, :]
    at, own = head * WIDTH + column, x + (first + key[:, None]) * X_STRIDE + column
    await_inputs(OVERLAP)
    if count > 0:
        scores = tl.zeros((BH, KEYS), tl.float32)
        for k in range(0, WIDTH, BLOCK):
            q = tl.load(queries + sequence * Q_STRIDE + at + k, mask=head < HEADS, other=0.0)
            scores = tl.dot(q, tl.trans(tl.load(own + k, mask=key[:, None] < count, other=0.0)), scores)
        scores = tl.where(key[None, :] < count, scores, -float("inf"))
        weights = tl.exp(scores - tl.max(scores, 1, keep_dims=True))
        weights = (weights / tl.sum(weights, 1, keep_dims=True)).to(tl.float16)
        for k in range(0, WIDTH, BLOCK):
            attended = tl.dot(weights, tl.load(own + k, mask=key[:, None] < count, other=0.0))
            tl.store(out + sequence * HEADS * WIDTH + at + k, attended.to(tl.float16), mask=head < HEADS)
