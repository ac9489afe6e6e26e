"""Move a finished bundle to its destination, without harming any other files."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from tachygraph.bundle import DERIVED, MANIFEST
from tachygraph.errors import ExportError

_SCRATCH = ".tachygraph-export."
_IGNORED = (f"{_SCRATCH}*", ".ds_store", "._*", "thumbs.db", "ehthumbs.db", "desktop.ini", ".directory")


def require_replaceable(output: Path) -> None:
    """Raise ExportError unless `output` is writable and is absent, empty, or a bundle with no other files in it."""
    nearest = next(each for each in (output, *output.parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise ExportError(f"{nearest} exists and is not a folder; choose another name")
    if not os.access(nearest, os.W_OK):
        raise ExportError(f"can't write to {nearest}; choose another name")
    names = {each.name for each in contents(output)} if output.exists() else set()
    if not names:
        return
    try:
        manifest = json.loads((output / MANIFEST).read_bytes())
        own = {MANIFEST, *manifest["files"].keys()} if {"format", "task", "signature"} <= manifest.keys() else None
    except (OSError, ValueError, KeyError, AttributeError):
        own = None
    if own is None:
        raise ExportError(f"{output} exists and is not a bundle; choose another name")
    if others := sorted(name for name in names - own if not any(fnmatch(name, pattern) for pattern in DERIVED)):
        raise ExportError(f"{output} holds {others[0]}, which is no part of the bundle; move it or choose another name")


def contents(folder: Path) -> list[Path]:
    """List `folder` without export's scratch folders and the files that macOS, Windows and KDE add on their own."""
    return [each for each in folder.iterdir() if not any(fnmatch(each.name.lower(), name) for name in _IGNORED)]


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """Yield an empty folder, whose contents replace those of `output` unless the block raises."""
    # A folder that exists may be a mount point, a link or the working folder, so it stays and its contents change.
    exists = output.exists()
    home = output if exists else output.parent
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=home) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        require_replaceable(output)
        if not output.exists():
            new.rename(output)
            return
        old.mkdir()
        # The old manifest leaves first and the new one arrives last, so that a half-replaced bundle never opens.
        for each in sorted(contents(output), key=lambda path: path.name != MANIFEST):
            each.rename(old / each.name)
        for each in sorted(contents(new), key=lambda path: path.name == MANIFEST):
            each.rename(output / each.name)
