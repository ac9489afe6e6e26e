"""A cache of folders that are slow to build."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def build_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Return `folder`. If it does not exist, `fill` writes into an empty one, which takes its name on success."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if not folder.exists():
            with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
                new = Path(scratch, folder.name)
                new.mkdir()
                fill(new)
                new.rename(folder)
    return folder
