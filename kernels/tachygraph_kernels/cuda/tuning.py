"""Tile sizes, measured in FP16 on an H100. Each fits the 99 KB of shared memory that an sm_86 or sm_89 program gets."""

from typing import NamedTuple

SHORT = 256
"""Up to this many rows, our own products beat cuBLASLt's."""
OVERLAP_UP_TO = 1024
"""Beyond this many rows, kernels are too long to gain from starting early."""
_MULTIPROCESSORS = 132


class Tiles(NamedTuple):
    rows: int
    columns: int
    depth: int = 0
    warps: int = 4
    stages: int = 3
    parts: int = 1


def power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def product(rows: int, width: int, depth: int, *, may_split: bool, itemsize: int = 2) -> Tiles:
    """For few rows, the smallest tiles that still run in one wave."""
    if rows > SHORT and width > 128:
        return Tiles(128, 128, 128 // itemsize, warps=8)
    if rows > SHORT:
        return Tiles(64, min(64, max(16, power_of_two(width))), 64, stages=4)
    parts = next((n for n in (4, 2) if may_split and depth >= 384 * n and depth % (128 * n) == 0), 1)
    narrow, wide = Tiles(64, 32, 128, stages=4, parts=parts), Tiles(64, 64, 128, stages=4, parts=parts)
    for tiles in (narrow, Tiles(64, 64, 64, stages=6)) if parts == 1 else (narrow, wide):
        if power_of_two(rows) // tiles.rows * -(-width // tiles.columns) * parts <= _MULTIPROCESSORS:
            return tiles
    return Tiles(128, 64, 64, warps=8, stages=5, parts=parts)


def attention(queries: int, head: int, longest: int | None = None) -> Tiles:
    if longest and longest <= 32:
        return Tiles(32, 32, warps=2, stages=1)
    if queries <= SHORT:
        return Tiles(32, 128 if head <= 64 else 64, stages=2)
    return Tiles(64, 64 if head <= 32 else 32)


def rowwise(rows: int, width: int) -> Tiles:
    columns = power_of_two(width)
    if rows <= SHORT:
        return Tiles(max(1, 256 // columns), columns, warps=min(8, max(1, columns // 128)))
    return Tiles(max(1, 4096 // columns if columns > 512 else 2048 // columns), columns)
