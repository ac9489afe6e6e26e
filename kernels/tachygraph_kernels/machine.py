"""Find the CPUs, memory, GPUs and cache folder that this process may use."""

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
    """Yield the numbers in the named cgroup files, for this process's control group and each of its ancestors."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            group = Path(own.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # A file that says "max" sets no limit.
                    words = " ".join((CGROUPS / controllers / folder / name).read_text() for name in names).split()
                    yield [int(word) for word in words]


def cpus() -> int:
    """Return the number of CPUs that the affinity mask and the container's quota allow."""
    visible = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = (*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min([visible, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def memory_limit() -> float:
    """Return the machine's physical memory in bytes, or the container's limit if that is lower."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    return min([physical, *(limit for (limit,) in (*_limits("memory.max"), *_limits("memory.limit_in_bytes")))])


def processor() -> str:
    """Return the CPU's model name and feature flags, or an empty string if the system does not report them."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        first = takewhile(str.strip, lines)
        return "".join(line for line in first if line.startswith(("model name", "flags", "Features")))
    return ""


def cache_folder() -> Path:
    """Return the path of the user's cache. The folder may be missing or read-only."""
    try:
        return Path(os.environ.get("TACHYGRAPH_CACHE") or user_cache_path("tachygraph")).expanduser()
    except RuntimeError:  # The user has no home folder.
        return Path(os.devnull)


class GpuInfo(NamedTuple):
    name: str
    capability: int
    """The compute capability is written as one number, such as 90 for sm_90."""
    memory: int
    driver: int
    """This is the newest CUDA version that the driver supports, such as 13000 for 13.0."""


@cache
def gpus() -> tuple[GpuInfo, ...]:
    """List the GPUs through the CUDA driver, so that a plain install can tell a missing GPU from a missing package."""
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
        found.append(GpuInfo(name.value.decode(), 10 * major.value + minor.value, memory.value, version.value))
    return tuple(found)
