"""Let buffers whose lifetimes don't overlap share their memory."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def share_memory(uses: Iterable[Iterable[T]], size: Callable[[T], Hashable], lasting: Collection[T] = ()) -> dict[T, T]:
    """Map each buffer, in the order of first use, to the buffer whose memory it takes. That may be itself.

    `uses` lists the buffers of each step. A buffer takes the memory that one of equal `size` gave up most recently,
    which is the likeliest to be in the cache. Buffers in `lasting` never give up their memory.
    """
    steps = [dict.fromkeys(buffers) for buffers in uses]
    last_use = {buffer: index for index, buffers in enumerate(steps) for buffer in buffers if buffer not in lasting}
    owners: dict[T, T] = {}
    vacant: dict[Hashable, list[T]] = defaultdict(list)
    for index, buffers in enumerate(steps):
        for buffer in buffers:
            if buffer not in owners:
                free = vacant[size(buffer)]
                owners[buffer] = free.pop() if free else buffer
        for buffer in buffers:
            if last_use.get(buffer) == index:
                vacant[size(buffer)].append(owners[buffer])
    return owners
