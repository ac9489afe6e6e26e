"""Private copies of weight files.

Weights are memory-mapped, so that a large embedding table need not be resident. A mapping of the bundle's own file
would follow whatever is later written to it, and end the process with SIGBUS when it is truncated.
"""

import hashlib
import mmap
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from tachygraph_kernels import machine

_CHUNK = 1 << 20
"""Linux caches larger writes in huge pages, and reading one row of a table would then make 2 MB resident."""


def snapshot(path: Path, size: int) -> tuple[mmap.mmap, str]:
    """Map a copy of a file of that size, and return the copy's SHA-256 with it.

    The copy has no name, so nothing else can change it, and the system frees it however the process ends.
    """
    # /var/tmp comes before the default folder because /tmp is often held in memory.
    for folder in (os.environ.get("TMPDIR", "/var/tmp"), None, machine.cache_folder()):
        with suppress(OSError), TemporaryFile(dir=folder) as file:
            checksum = _copy(path, file.write)
            file.truncate(size)
            return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ), checksum
    memory = mmap.mmap(-1, size)
    return memory, _copy(path, lambda chunk: memory.write(chunk[: size - memory.tell()]))


def _copy(path: Path, write: Callable[[bytes], object]) -> str:
    """Copying and hashing take about as long as each other, so they run side by side."""
    digest = hashlib.sha256()
    with path.open("rb") as file, ThreadPoolExecutor(1) as pool:
        hashing = pool.submit(digest.update, b"")
        for chunk in iter(partial(file.read, _CHUNK), b""):
            before, hashing = hashing, pool.submit(digest.update, chunk)
            write(chunk)
            before.result()
    return digest.hexdigest()
