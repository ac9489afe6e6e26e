"""Apply rotary position embeddings."""

import triton
import triton.language as tl

from tachygraph_kernels.cuda.kernels.overlap import await_inputs


@triton.jit
def rotate(
    out: tl.tensor,
    x: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    positions: tl.tensor,
    PAIRS: tl.constexpr,
    HALF: tl.constexpr,
    X_STRIDE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Turn each head's halves (a, b) into (a cos - b sin, b cos + a sin). A row has PAIRS pairs, and a head has HALF.

    Columns count pairs through all heads, so a head of 96 wastes no lanes. ROWS must divide the number of rows.
    """
    row = (tl.program_id(0) // tl.cdiv(PAIRS, COLUMNS) * ROWS + tl.arange(0, ROWS)[:, None]).to(tl.int64)
    pair = tl.program_id(0) % tl.cdiv(PAIRS, COLUMNS) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    column, inside = pair // HALF * (2 * HALF) + pair % HALF, pair < PAIRS
    angle = tl.load(positions + row) * HALF + pair % HALF
    cos, sin = tl.load(cosines + angle).to(tl.float32), tl.load(sines + angle).to(tl.float32)
    await_inputs(OVERLAP)
    a = tl.load(x + row * X_STRIDE + column, mask=inside).to(tl.float32)
    b = tl.load(x + row * X_STRIDE + column + HALF, mask=inside).to(tl.float32)
    at = out + row * (2 * PAIRS) + column
    tl.store(at, (a * cos - b * sin).to(tl.float16), mask=inside)
    tl.store(at + HALF, (b * cos + a * sin).to(tl.float16), mask=inside)
