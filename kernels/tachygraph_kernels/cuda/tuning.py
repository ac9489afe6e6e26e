"""Choose tile sizes. They were measured in FP16 on an H100, and fit the 99 KB of shared memory of sm_86 and sm_89."""

from typing import NamedTuple

FEW_ROWS = 256
"""Up to this many rows, the Triton matmul is faster than cuBLASLt."""
OVERLAP_MAX_ROWS = 1024
"""Beyond this many rows, kernels run too long to gain from starting early."""
_MULTIPROCESSORS = 132


class TileConfig(NamedTuple):
    rows: int
    columns: int
    depth: int = 0
    warps: int = 4
    stages: int = 3
    parts: int = 1


def power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def matmul(rows: int, width: int, depth: int, *, may_split: bool, itemsize: int = 2) -> TileConfig:
    """Choose the tiles of a matmul. With few rows they are the smallest that run in one wave.

    `may_split` allows split-K, which leaves partial sums for the next kernel to add.
    """
    if rows > FEW_ROWS and width > 128:
        return TileConfig(128, 128, 128 // itemsize, warps=8)
    if rows > FEW_ROWS:
        return TileConfig(64, min(64, max(16, power_of_two(width))), 64, stages=4)
    parts = next((n for n in (4, 2) if may_split and depth >= 384 * n and depth % (128 * n) == 0), 1)
    narrow, wide = TileConfig(64, 32, 128, stages=4, parts=parts), TileConfig(64, 64, 128, stages=4, parts=parts)
    for tiles in (narrow, TileConfig(64, 64, 64, stages=6)) if parts == 1 else (narrow, wide):
        if power_of_two(rows) // tiles.rows * -(-width // tiles.columns) * parts <= _MULTIPROCESSORS:
            return tiles
    return TileConfig(128, 64, 64, warps=8, stages=5, parts=parts)


def attention(queries: int, head: int, longest: int | None = None) -> TileConfig:
    if longest and longest <= 32:
        return TileConfig(32, 32, warps=2, stages=1)
    if queries <= FEW_ROWS:
        return TileConfig(32, 128 if head <= 64 else 64, stages=2)
    return TileConfig(64, 64 if head <= 32 else 32)


def rowwise(rows: int, width: int) -> TileConfig:
    columns = power_of_two(width)
    if rows <= FEW_ROWS:
        return TileConfig(max(1, 256 // columns), columns, warps=min(8, max(1, columns // 128)))
    return TileConfig(max(1, 4096 // columns if columns > 512 else 2048 // columns), columns)
