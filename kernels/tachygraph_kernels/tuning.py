"""Tile sizes, measured on an H100. Every choice fits the 99 KB of shared memory that an sm_86 or sm_89 program gets."""

from typing import NamedTuple

SHORT = 256
"""Up to this many rows, our own products beat cuBLASLt's."""


class Tiles(NamedTuple):
    rows: int
    columns: int
    depth: int = 0
    warps: int = 4
    stages: int = 3
    parts: int = 1


def power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def product(rows: int, width: int, depth: int, *, may_split: bool) -> Tiles:
    if rows > SHORT:
        return Tiles(64, min(64, max(16, power_of_two(width))), 64, stages=4)
    parts = max(1, min(4, depth // 384)) if may_split and depth % 384 == 0 else 1
    return Tiles(64, 32, 128, stages=4, parts=parts if depth % (128 * parts) == 0 else 1)


def attention(queries: int, head: int) -> Tiles:
    if queries <= SHORT:
        return Tiles(16, 128 if head <= 64 else 64, stages=2)
    return Tiles(64, 64, stages=3 if head <= 64 else 2)


def rowwise(rows: int, width: int) -> Tiles:
    columns = power_of_two(width)
    if rows <= SHORT:
        return Tiles(max(1, 256 // columns), columns, warps=min(8, max(1, columns // 256)))
    return Tiles(max(1, 2048 // columns), columns, warps=4)


FOLD_RESIDUAL = True
