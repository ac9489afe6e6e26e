"""Encode steps as a table once, so that each batch only has to add its sizes and addresses."""

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tachygraph_kernels.cpu.steps import STEP_WORDS
from tachygraph_kernels.indices import Axis
from tachygraph_kernels.liveness import share_memory
from tachygraph_kernels.rows import Array

Step = tuple[Any, ...]
"""A step is a Header, its kernel's record, and any Term records that follow."""


@dataclass(frozen=True, eq=False)
class Block:
    """A block is a buffer with `row_bytes` bytes for each row of `axis`."""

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
    """Map each block to the block whose memory it reuses. The memory of a block in `lasting` is never handed on."""
    uses = ((each.block for each in fields(step) if isinstance(each, Address)) for step in steps)
    return share_memory(uses, lambda block: (block.axis, block.row_bytes), lasting)


def encode(steps: Sequence[Step], storage: dict[Block, Block]) -> tuple[Array, dict[Hashable, list[int]]]:
    """Return the table's constant part, and the words to which a batch adds each block's, axis's or index's value."""
    table = np.zeros((len(steps), STEP_WORDS), np.int64)
    patches: dict[Hashable, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        words = []
        for position, field in enumerate(fields(step), number * STEP_WORDS):
            if isinstance(field, Address):
                patches[storage[field.block]].append(position)
                field = field.offset
            elif isinstance(field, float):
                (field,) = struct.unpack("q", struct.pack("d", field))
            elif not isinstance(field, int):
                patches[field].append(position)
                field = 0
            words.append(field)
        table[number, : len(words)] = words
    return table, patches
