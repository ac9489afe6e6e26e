"""Place a program's intermediate buffers in one block of device memory."""

from collections.abc import Iterable

from tachygraph_kernels.cuda.steps import Memory, Step
from tachygraph_kernels.liveness import share_memory

ALIGNMENT = 256


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def lay_out(steps: list[Step], lasting: Iterable[Memory]) -> tuple[dict[Memory, int], int]:
    """Return an offset for each memory that `steps` use, apart from weights, and the total size.

    The memories in `lasting` come first, in order, and are never reused. The others share space where their lifetimes
    allow it.
    """
    owners = {memory: memory for memory in lasting}
    uses = ([each.memory for each in step.buffers if not each.memory.content] for step in steps)
    owners |= share_memory(([each for each in used if each not in owners] for used in uses), lambda each: each.nbytes)
    offsets: dict[Memory, int] = {}
    size = 0
    for memory, owner in owners.items():
        if owner is memory:
            offsets[memory], size = size, size + aligned(memory.nbytes)
        else:
            offsets[memory] = offsets[owner]
    return offsets, size
