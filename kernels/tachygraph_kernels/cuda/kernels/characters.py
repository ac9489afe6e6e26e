"""These kernels embed CANINE's characters, and transform the input and output of its upsampling convolution."""

import triton
import triton.language as tl

from tachygraph_kernels.cuda.kernels.overlap import await_inputs
from tachygraph_kernels.cuda.kernels.rowwise import gelu, normalise


@triton.jit
def look_up(
    out: tl.tensor,
    ids: tl.tensor,
    positions: tl.tensor,
    table: tl.tensor,
    position_table: tl.tensor,
    scales: tl.tensor,
    shift: tl.tensor,
    BUCKETS: tl.constexpr,
    POSITIONS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Compute out[r] = (table[bucket] + position_table[position]) * scales[bucket, position] + shift.

    ROWS and COLUMNS must divide the shape of `out`.
    """
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    bucket, position = (tl.load(ids + row).to(tl.uint32) % BUCKETS).to(tl.int32), tl.load(positions + row)
    x = tl.load(table + bucket[:, None] * WIDTH + column).to(tl.float32)
    x += tl.load(position_table + position[:, None] * WIDTH + column)
    x = x * tl.load(scales + bucket * POSITIONS + position)[:, None] + tl.load(shift + column)
    await_inputs(OVERLAP)
    tl.store(out + row[:, None].to(tl.int64) * WIDTH + column, x.to(tl.float16))


@triton.jit
def tile(
    out: tl.tensor,
    characters: tl.tensor,
    molecules: tl.tensor,
    matrix: tl.tensor,
    positions: tl.tensor,
    groups: tl.int32,
    MIXTURES: tl.constexpr,
    WIDTH: tl.constexpr,
    CHARACTER_STRIDE: tl.constexpr,
    MOLECULE_STRIDE: tl.constexpr,
    COLUMNS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Compute out[g] = matrix[MIXTURES, 10] @ (characters 4g - 1 to 4g + 5, molecules g to g + 2), flattened.

    `positions` has each group's position in its sequence. Other sequences, and a sequence's first molecule, count as 0.
    """
    group = tl.program_id(0) // (WIDTH // COLUMNS)
    column = tl.program_id(0) % (WIDTH // COLUMNS) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    item = tl.arange(0, 16)
    mixture = item[:, None]
    weights = tl.load(matrix + mixture * 10 + item, mask=(mixture < MIXTURES) & (item < 10), other=0.0)
    ahead = tl.where(item < 7, (item + 3) // 4 - 1, item - 7)
    wanted = tl.load(positions + group) + ahead
    inside = (item < 10) & (wanted >= (item >= 7).to(tl.int32)) & (group + ahead < groups)
    own = inside & (tl.load(positions + group + ahead, mask=inside) == wanted)
    row = tl.where(item < 7, 4 * group - 1 + item, group + ahead).to(tl.int64)[:, None]
    await_inputs(OVERLAP)
    window = tl.load(characters + row * CHARACTER_STRIDE + column, mask=(own & (item < 7))[:, None], other=0.0)
    window += tl.load(molecules + row * MOLECULE_STRIDE + column, mask=(own & (item >= 7))[:, None], other=0.0)
    at = out + (group.to(tl.int64) * MIXTURES + mixture) * WIDTH + column
    tl.store(at, tl.dot(weights, window).to(tl.float16), mask=mixture < MIXTURES)


@triton.jit
def untile(
    out: tl.tensor,
    parts: tl.tensor,
    matrix: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    groups: tl.int32,
    PARTS: tl.constexpr,
    WIDTH: tl.constexpr,
    EPSILON: tl.constexpr,
    COLUMNS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Compute out[4g : 4g + 4] = norm(gelu(matrix[4, PARTS] @ parts[:, g])). `parts` is [PARTS, groups, WIDTH]."""
    group, column = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    inside = column < WIDTH
    gains, shifts = tl.load(gain + column, mask=inside), tl.load(shift + column, mask=inside)
    character = tl.arange(0, 4)
    await_inputs(OVERLAP)
    x = tl.zeros((4, COLUMNS), tl.float32)
    for index in tl.static_range(PARTS):
        part = tl.load(parts + (index * groups + group) * WIDTH + column[None, :], mask=inside[None, :])
        x += tl.load(matrix + character * PARTS + index)[:, None] * part
    x = normalise(gelu(x), inside[None, :], WIDTH, EPSILON) * gains[None, :] + shifts[None, :]
    tl.store(out + (4 * group + character[:, None]) * WIDTH + column[None, :], x.to(tl.float16), mask=inside[None, :])
