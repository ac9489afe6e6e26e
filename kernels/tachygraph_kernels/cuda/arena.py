"""Placing a program's intermediate buffers in one block of memory."""

from collections import defaultdict
from collections.abc import Iterable

from tachygraph_kernels.cuda.steps import Memory, Step

ALIGNMENT = 256


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def lay_out(steps: list[Step], lasting: Iterable[Memory]) -> tuple[dict[Memory, int], int]:
    """Offsets for all memory but weights, and their total size.

    `lasting` comes first, in order, and is never reused. The rest takes the place most recently left by memory of its
    size, which is the likeliest to be in the cache.
    """
    offsets, size = {}, 0
    for memory in lasting:
        offsets[memory], size = size, size + aligned(memory.nbytes)
    used = [dict.fromkeys(buffer.memory for buffer in step.buffers if not buffer.memory.content) for step in steps]
    last_use = {memory: index for index, memories in enumerate(used) for memory in memories if memory not in offsets}
    vacant: dict[int, list[int]] = defaultdict(list)
    for index, memories in enumerate(used):
        for memory in memories:
            if memory in offsets:
                continue
            if vacant[memory.nbytes]:
                offsets[memory] = vacant[memory.nbytes].pop()
            else:
                offsets[memory], size = size, size + aligned(memory.nbytes)
        for memory in memories:
            if last_use.get(memory) == index:
                vacant[memory.nbytes].append(offsets[memory])
    return offsets, size
