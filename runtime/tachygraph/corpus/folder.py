"""A folder of annotated editions. Only files that a ledger shows to be ours are deleted or replaced."""

import errno
import logging
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from tachygraph.corpus import ledger
from tachygraph.corpus.engine import Piece
from tachygraph.corpus.outputs import RunOutput, beside, in_the_way, reopen, work_is_lost, write_all

log = logging.getLogger("tachygraph")


class FolderOutput(RunOutput):
    """An output with one file for each edition. `names` maps an input's name to its path inside the folder."""

    def __init__(self, path: Path, names: Mapping[str, str], sources: Sequence[str], *, overwrite: bool) -> None:
        self._path, self._partial, self._names = path, beside(path, "partial"), names
        self._sources, self._overwrite = sources, overwrite
        self._ledger = self._partial / ledger.NAME
        self._file: IO[bytes]
        self._unsynced: list[Path] = []

    def check(self, *, journaled: bool, resumed: bool) -> None:
        if resumed or not os.path.lexists(self._partial):
            return
        if not journaled or self._partial.is_symlink() or not self._partial.is_dir():
            raise in_the_way(self._partial)
        entries = ledger.read(self._ledger)
        written = {self._partial / each.name: each.fingerprint for each in entries}
        # A kill may have cut the last file short.
        exempt = [self._ledger, *(self._partial / each.name for each in entries[-1:])]
        for file in self._partial.rglob("*"):
            is_content = file not in exempt and (file.is_symlink() or not file.is_dir())
            if is_content and (file not in written or ledger.of_file(file) != written[file]):
                raise in_the_way(file)

    def open(self, sizes: Sequence[int]) -> None:
        size = sizes[0] if sizes else 0
        unconfirmed = ledger.read(self._ledger, size)
        confirmed = {each.name for each in ledger.read(self._ledger)} - {each.name for each in unconfirmed}
        if not all((self._partial / name).is_file() for name in confirmed):
            raise work_is_lost(self._partial)
        self._delete(unconfirmed)
        if not size:
            self._partial.mkdir(exist_ok=True)
        self._file = reopen(self._ledger, size)

    def add(self, piece: Piece) -> None:
        if piece.path:
            name = self._names[piece.path]
            write_all(self._file, ledger.Entry(name, ledger.of_bytes(piece.data), self._sources).line())
            file = self._partial / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(piece.data)
            self._unsynced.append(file)

    def flush(self) -> list[int]:
        return [self._file.tell()]

    def sync(self) -> None:
        while self._unsynced:
            with self._unsynced.pop().open("r+b") as file:
                os.fsync(file.fileno())
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def seal(self) -> str | None:
        self.sync()
        return ledger.of_file(self._ledger)

    def recover(self, fingerprint: str) -> None:
        folder = self._partial if self._partial.exists() else self._path
        moved = [each for each in ledger.read(self._ledger) if not (self._partial / each.name).exists()]
        arrived = all(ledger.of_file(self._path / each.name) == each.fingerprint for each in moved)
        if ledger.of_file(folder / ledger.NAME) != fingerprint or not arrived:
            raise work_is_lost(self._partial)

    def publish(self, fingerprint: str) -> int:
        if not self._path.exists():
            self._partial.rename(self._path)
        if not self._partial.exists():
            return 0
        entries, kept = ledger.read(self._ledger), 0
        ledger.add(self._path / ledger.NAME, entries)
        ours = {each[:2] for each in ledger.read(self._path / ledger.NAME)}
        for name in (each.name for each in entries):
            new, old = self._partial / name, self._path / name
            if not new.exists():  # It was moved before the run stopped.
                continue
            if self._overwrite or not os.path.lexists(old) or (name, ledger.of_file(old)) in ours:
                _move(new, old)
            else:
                kept += 1
                log.error("%s is kept, since it is not as tachygraph wrote it: --overwrite replaces it", old)
        written = {each.name for each in entries}
        for source, name in self._names.items():
            if name not in written and (self._path / name).exists():
                log.error("%s is out of date: it is left from before, since %s is bad", self._path / name, source)
        return kept

    def tidy(self) -> None:
        self._delete(ledger.read(self._ledger))
        self._ledger.unlink(missing_ok=True)
        with suppress(OSError):  # The folder may be gone, or hold a file of the user's.
            self._partial.rmdir()

    def _delete(self, entries: Iterable[ledger.Entry]) -> None:
        """Delete these files from the partial folder, and the subfolders that this empties."""
        for name in (Path(each.name) for each in entries):
            (self._partial / name).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in name.parents[:-1]:
                    (self._partial / folder).rmdir()


def _move(new: Path, old: Path) -> None:
    """Replace a file in one step, also where the output is a mounted volume."""
    old.parent.mkdir(parents=True, exist_ok=True)
    try:
        new.replace(old)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        Path(shutil.copy(new, old.with_name(f".{old.name}.tachygraph"))).replace(old)
