"""A file that notices when it is rewritten while it is being read."""

import hashlib
import io
import os
from collections.abc import Callable
from typing import Any

CHANGED = "the file was changed during the run"
_BLOCK = 4 << 20


class WatchedFile(io.FileIO):
    """Gives the bytes of one version of a file, or raises OSError. `report` gets a checksum of all bytes read so far.

    Times of change can be coarse or reset, so they only say when to compare the content. It is compared at the end too.
    """

    def __init__(self, path: str, report: Callable[[int], None]) -> None:
        super().__init__(path)
        self._report, self._stamp = report, self._current_stamp()
        self._hash = hashlib.sha256()  # A CRC would be blind to data that ends in its own, as gzip's can.
        self._reads = 0

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._hash.update(memoryview(buffer)[:count])
        stamp, digest = self._current_stamp(), self._hash.digest()
        needs_comparing = stamp != self._stamp or (not count and self._reads > 1)
        if needs_comparing and (stamp[0] != self._stamp[0] or self._read_again() != digest):
            raise OSError(f"{CHANGED}, and the rest of it was not read: run it again")
        self._stamp, self._reads = stamp, self._reads + 1 if count else 0
        self._report(int.from_bytes(digest[:8]))
        return count

    def _current_stamp(self) -> tuple[int, int, int]:
        status = os.fstat(self.fileno())
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _read_again(self) -> bytes:
        """Return the digest of what now stands before the file's position."""
        left, again = self.tell(), hashlib.sha256()
        self.seek(0)
        while left and (block := self.read(min(left, _BLOCK))):
            left -= len(block)
            again.update(block)
        return again.digest()
