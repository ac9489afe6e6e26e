"""A cache of folders that are slow to build."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


@contextmanager
def build_once(folder: Path) -> Iterator[Path | None]:
    """Yield an empty folder to fill, which becomes `folder` if the block succeeds. Yield None if `folder` exists."""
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
