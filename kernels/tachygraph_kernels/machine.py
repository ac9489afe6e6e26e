"""What this process may really use: CPUs, memory, GPUs and a cache folder."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def _limits(*names: str) -> Iterator[list[int]]:
    """The numbers in the named files, for our control group and each above it. A container sees its own as the root."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            group = Path(own.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # "max" means no limit
                    words = " ".join((CGROUPS / controllers / folder / name).read_text() for name in names).split()
                    yield [int(word) for word in words]


def cpus() -> int:
    """The CPUs that affinity and a container's quota leave us."""
    visible = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = (*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min([visible, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def memory_limit() -> float:
    """The bytes that the machine has and a container allows us."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    return min([physical, *(limit for (limit,) in (*_limits("memory.max"), *_limits("memory.limit_in_bytes")))])


def processor() -> str:
    """Its name and instruction sets, which decide the kernels that run. Empty where the system does not say."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        first = takewhile(str.strip, lines)
        return "".join(line for line in first if line.startswith(("model name", "flags", "Features")))
    return ""


def cache_folder() -> Path:
    """It may not exist, or be read-only."""
    try:
        return Path(os.environ.get("TACHYGRAPH_CACHE") or user_cache_path("tachygraph")).expanduser()
    except RuntimeError:  # the user has no home
        return Path(os.devnull)


class Gpu(NamedTuple):
    name: str
    capability: int
    """90 for sm_90."""
    memory: int
    driver: int
    """The newest CUDA version that the driver supports: 13000 for 13.0."""


@cache
def gpus() -> tuple[Gpu, ...]:
    """Asks the driver itself, so that a plain install can tell a missing GPU from a missing package."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return ()
    count, version, major, minor = (ctypes.c_int() for _ in range(4))
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return ()
    driver.cuDriverGetVersion(ctypes.byref(version))
    found = []
    for index in range(count.value):
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        driver.cuDeviceGetName(name, len(name), index)
        driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), index)
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory), index)
        found.append(Gpu(name.value.decode(), 10 * major.value + minor.value, memory.value, version.value))
    return tuple(found)
