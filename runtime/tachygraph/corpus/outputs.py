"""Where pieces go. An output gets its name only when it is complete."""

import gzip
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from tachygraph.corpus.engine import Piece
from tachygraph.errors import UsageError
from tachygraph.formats.showing import harmless

_BUFFER = 4 << 20


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{suffix}")


class Output:
    def open(self, sizes: Sequence[int]) -> None:
        """Begin, or go on from what `flush` once returned."""

    def add(self, piece: Piece) -> None:
        self.write(piece.data)

    def write(self, data: bytes) -> None:
        """Bytes that belong to no document, such as a header."""

    def flush(self) -> list[int]:
        """Hand everything to the system, and return the sizes of the files."""
        return []

    def sync(self) -> None:
        """Wait until what was flushed is on the disk. Called from another thread."""

    def finish(self) -> None:
        self.flush()

    def close(self) -> None:
        """Let go of the files, finished or not."""


class _Buffered(Output, ABC):
    """Collects writes: each gives up the interpreter's lock, which is slow to get back from the model's threads."""

    def __init__(self) -> None:
        self._held: list[bytes | memoryview] = []
        self._size = 0

    def write(self, data: bytes | memoryview) -> None:
        if len(data) >= _BUFFER:
            self._drain()
            self._emit(data)
            return
        self._held.append(data)
        self._size += len(data)
        if self._size >= _BUFFER:
            self._drain()

    def flush(self) -> list[int]:
        self._drain()
        return []

    def _drain(self) -> None:
        data, self._held, self._size = b"".join(self._held), [], 0
        if data:
            self._emit(data)

    @abstractmethod
    def _emit(self, data: bytes | memoryview) -> None: ...


class Stream(_Buffered):
    """Standard output, or a pipe or device."""

    def __init__(
        self, file: IO[bytes], *, styled: bool, pause: Callable[[], AbstractContextManager[object]] = nullcontext
    ) -> None:
        super().__init__()
        self._file, self._terminal, self._styled, self._pause = file, file.isatty(), styled, pause

    def add(self, piece: Piece) -> None:
        self.write(piece.data)
        if self._terminal:
            self._drain()

    def _emit(self, data: bytes | memoryview) -> None:
        if self._terminal and not self._styled:
            data = harmless(str(data, "utf-8", "replace").replace("\r\n", "\n")).encode()
        with self._pause() if self._terminal else nullcontext():
            _write_all(self._file, data)
            self._file.flush()


class File(_Buffered):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.partial = path, beside(path, "partial")
        self._file: IO[bytes]

    def open(self, sizes: Sequence[int]) -> None:
        size = sizes[0] if sizes else 0
        if size and (not self.partial.is_file() or self.partial.stat().st_size < size):
            raise UsageError(f"can't resume: {self.partial} is missing or was cut. Add --restart to begin again")
        self._file = self.partial.open("r+b" if size else "w+b", buffering=0)
        self._file.truncate(size)
        self._file.seek(size)

    def flush(self) -> list[int]:
        self._drain()
        return [self._file.tell()]

    def overwrite_start(self, data: bytes) -> None:
        self._drain()
        self._file.seek(0)
        self._emit(data)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        if self.path.suffix.lower() == ".gz" and self.flush() == [0]:
            self._emit(b"")
        self._drain()
        self.sync()
        self.close()
        if self.path.exists():
            shutil.copymode(self.path, self.partial)
        self.partial.replace(self.path)

    def close(self) -> None:
        self._file.close()

    def _emit(self, data: bytes | memoryview) -> None:
        # A gzip file may be many members end to end, so it too can be cut after any write.
        _write_all(self._file, gzip.compress(data, 4, mtime=0) if self.path.suffix.lower() == ".gz" else data)


class Folder(Output):
    """One file for each edition. `names` gives an input's place in the folder."""

    def __init__(self, path: Path, names: Mapping[str, str]) -> None:
        self._path, self._partial, self._names = path, beside(path, "partial"), names
        self._count = 0
        self._unsynced: list[Path] = []

    def open(self, sizes: Sequence[int]) -> None:
        self._count = sizes[0] if sizes else 0
        if not self._count and self._partial.exists():
            shutil.rmtree(self._partial)
        if len(self._written()) < self._count:
            raise UsageError(f"can't resume: files are missing from {self._partial}. Add --restart to begin again")
        self._partial.mkdir(exist_ok=True)

    def add(self, piece: Piece) -> None:
        if piece.path:
            file = self._partial / self._names[piece.path]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(piece.data)
            self._unsynced.append(file)
            self._count += 1

    def flush(self) -> list[int]:
        return [self._count]

    def sync(self) -> None:
        while self._unsynced:
            with self._unsynced.pop().open("r+b") as file:
                os.fsync(file.fileno())

    def finish(self) -> None:
        self.sync()
        if not self._path.exists():
            self._partial.rename(self._path)
            return
        for name in self._written():
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._partial / name, self._path / name)
        shutil.rmtree(self._partial)

    def _written(self) -> list[str]:
        return [name for name in self._names.values() if (self._partial / name).exists()]


def _write_all(file: IO[bytes], data: bytes | memoryview) -> None:
    """An unbuffered file may take only a part."""
    view = memoryview(data)
    while view:
        view = view[file.write(view) :]
