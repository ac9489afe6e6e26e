"""The memory that requests may use, also where `ulimit -v` limits the address space."""

import ctypes
import math
import mmap
import sys
import threading
from pathlib import Path

from tachygraph.server.config import MIB
from tachygraph_kernels import machine

_M_ARENA_MAX = -8


def spare_memory() -> float:
    """Return the bytes that this process could still allocate."""
    if sys.platform != "linux":
        return machine.memory_limit()
    virtual, resident = (int(pages) * mmap.PAGESIZE for pages in Path("/proc/self/statm").read_text().split()[:2])
    return min(machine.memory_limit() - resident, _address_space() - virtual)


def save_address_space() -> None:
    """Under `ulimit -v`, stop each new thread from reserving a 64 MiB malloc arena and an 8 MiB stack."""
    if _address_space() < math.inf:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
        threading.stack_size(MIB)


def _address_space() -> float:
    if sys.platform != "linux":
        return math.inf
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return math.inf if limit == resource.RLIM_INFINITY else limit
