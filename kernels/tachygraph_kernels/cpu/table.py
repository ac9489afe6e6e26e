"""A table of steps that is written once, and bound to each batch's sizes and addresses."""

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tachygraph_kernels.cpu.steps import STEP_WORDS
from tachygraph_kernels.indices import Axis
from tachygraph_kernels.rows import Array

Step = tuple[Any, ...]
"""A Header, its kernel's record, and whatever follows that."""


@dataclass(frozen=True, eq=False)
class Block:
    """Memory with so many bytes for each row of an axis."""

    axis: Axis
    row_bytes: int


@dataclass(frozen=True)
class Address:
    block: Block
    offset: int = 0

    def __add__(self, offset: int) -> "Address":
        return Address(self.block, self.offset + offset)


def fields(record: Any) -> Iterator[Any]:
    for field in record:
        yield from fields(field) if isinstance(field, tuple) and not isinstance(field, Axis) else (field,)


def share_blocks(steps: Sequence[Step], lasting: Sequence[Block]) -> dict[Block, Block]:
    """For each block, the one whose memory it uses. It takes the place last left by one of its size, if there is one.

    Blocks in `lasting` never give up their place.
    """
    used = [dict.fromkeys(each.block for each in fields(step) if isinstance(each, Address)) for step in steps]
    last_use = {block: index for index, blocks in enumerate(used) for block in blocks if block not in lasting}
    homes: dict[Block, Block] = {}
    vacant: dict[Hashable, list[Block]] = defaultdict(list)
    for index, blocks in enumerate(used):
        for block in blocks:
            if block not in homes:
                free = vacant[block.axis, block.row_bytes]
                homes[block] = free.pop() if free else block
        for block in blocks:
            if last_use.get(block) == index:
                vacant[block.axis, block.row_bytes].append(homes[block])
    return homes


def encode(steps: Sequence[Step], homes: dict[Block, Block]) -> tuple[Array, dict[Hashable, list[int]]]:
    """The table's constant part, and for each block, axis and index the words to which a batch adds its value."""
    table = np.zeros((len(steps), STEP_WORDS), np.int64)
    places: dict[Hashable, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        words = []
        for place, field in enumerate(fields(step), number * STEP_WORDS):
            if isinstance(field, Address):
                places[homes[field.block]].append(place)
                field = field.offset
            elif isinstance(field, float):
                (field,) = struct.unpack("q", struct.pack("d", field))
            elif not isinstance(field, int):
                places[field].append(place)
                field = 0
            words.append(field)
        table[number, : len(words)] = words
    return table, places
