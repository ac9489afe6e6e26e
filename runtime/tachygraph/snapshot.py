"""Private copies of weight files.

Weights are memory-mapped, so that a large embedding table need not be resident. A mapping of the bundle's own file
would follow whatever is later written to it, and end the process with SIGBUS when it is truncated.
"""

import hashlib
import mmap
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from tachygraph_kernels import machine

_READ_BYTES = 1 << 20
_WRITE_BYTES = 64 << 10
"""Linux caches a file in units as large as its writes, and reading one row of a table makes a whole unit resident."""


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


def _copy(path: Path, write: Callable[[memoryview], object]) -> str:
    """Pass a file's bytes to `write`, and return their SHA-256. A second thread hashes them meanwhile."""
    digest = hashlib.sha256()
    with path.open("rb") as file, ThreadPoolExecutor(1) as pool:
        try:
            hashing: Future[None] | None = pool.submit(digest.update, b"")
        except RuntimeError:  # A container may allow no more threads.
            hashing = None
        while chunk := memoryview(file.read(_READ_BYTES)):
            if hashing:
                before, hashing = hashing, pool.submit(digest.update, chunk)
                before.result()
            else:
                digest.update(chunk)
            for start in range(0, len(chunk), _WRITE_BYTES):
                write(chunk[start : start + _WRITE_BYTES])
    return digest.hexdigest()
