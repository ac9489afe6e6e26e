"""Folders that are slow to make, and kept between runs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


@contextmanager
def once(folder: Path) -> Iterator[Path | None]:
    """Gives None if the folder exists. Otherwise gives an empty one, which takes its place if the block succeeds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if folder.exists():
            yield None
            return
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
            new = Path(scratch, folder.name)
            new.mkdir()
            yield new
            new.rename(folder)
