"""The record of the outputs that tachygraph wrote, by which they are told from files that a user has changed."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tachygraph.formats.read.inputs import Input
from tachygraph_kernels import machine

NAME = ".tachygraph-outputs"
"""The name of the ledger inside a folder of editions."""
MAX_HASHED_BYTES = 256 << 20
_MAX_SOURCES = 4


class Entry(NamedTuple):
    name: str
    """The file's path from the ledger's folder."""
    fingerprint: str
    sources: Sequence[str]
    """Some of the files and folders that the run read, as paths from the ledger's folder."""

    def line(self) -> bytes:
        """Encode the entry. The line end comes first, so that a line which was cut short spoils no other."""
        return b"\n" + json.dumps(self).encode()


def of_bytes(data: bytes) -> str:
    """Return the fingerprint of a file with this content."""
    return f"{len(data)}-{zlib.crc32(data):08x}"


def of_file(path: Path) -> str | None:
    """Return a file's fingerprint, or None if it is no file. A huge one is known by its size and time."""
    if not path.is_file():
        return None
    status = path.stat()
    if status.st_size > MAX_HASHED_BYTES:
        return f"{status.st_size}@{status.st_mtime_ns}"
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return f"{status.st_size}-{checksum:08x}"


def sources(inputs: Sequence[Input], folder: Path) -> list[str]:
    """Return the first few files and folders that the user named, as paths from `folder`."""
    found = []
    for name in list(dict.fromkeys(each.folder or each.path for each in inputs if each.path))[:_MAX_SOURCES]:
        with suppress(ValueError):  # No relative path leads from one Windows drive to another.
            found.append(Path(os.path.relpath(Path(name).resolve(), folder)).as_posix())
    return found


def in_cache(folder: Path) -> Path:
    """Return the ledger of a folder's single outputs. It is kept in the cache, so that nothing is left beside them."""
    key = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()[:32]
    return machine.cache_folder() / "outputs" / key


def read(ledger: Path, start: int = 0) -> list[Entry]:
    """Return the entries from a byte offset on. A ledger that can't be read vouches for nothing."""
    entries = []
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for line in ledger.read_bytes()[start:].splitlines():
            with suppress(ValueError, TypeError):
                entries.append(Entry(*json.loads(line)))
    return entries


def add(ledger: Path, entries: Iterable[Entry]) -> None:
    """Append the entries that are new. Old ones stay, since a run may stop before it has replaced their files."""
    known = {each.line() for each in read(ledger)}
    ledger.parent.mkdir(parents=True, exist_ok=True)
    with ledger.open("ab") as file:
        file.write(b"".join(line for each in entries if (line := each.line()) not in known))
        file.flush()
        os.fsync(file.fileno())
