"""Which output a command writes, and the checks that keep it away from the inputs."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tachygraph.corpus.outputs import beside
from tachygraph.errors import UsageError
from tachygraph.formats.read.inputs import Input

_Identity = tuple[int, int]


def _identity(file: Path | str | int) -> _Identity | None:
    """Return a key that is the same for every name and link of a regular file, or None for anything else."""
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def protect(inputs: Sequence[Input], targets: Iterable[Path | int]) -> None:
    """Refuse to write to any of the inputs. A target may be a file descriptor."""
    taken = {identity: target for target in targets if (identity := _identity(target))}
    for source in inputs if taken else ():
        if source.kind != "literal" and (identity := _identity(source.path or 0)) in taken:
            target = "standard output" if isinstance(taken[identity], int) else f"the output {taken[identity]}"
            raise UsageError(f"{target} is the input {source.name}, which is never overwritten: write elsewhere")


def protect_output(inputs: Sequence[Input], path: Path) -> None:
    """Refuse an output that is an input, or whose partial files are."""
    protect(inputs, [path, *(beside(path, suffix) for suffix in ("partial", "index.partial", "resume"))])
    partial = beside(path, "partial").resolve()
    if partial.is_dir() and any(each.path and Path(each.path).resolve().is_relative_to(partial) for each in inputs):
        raise UsageError(f"{partial} is an input, and also where this run would put its work: write elsewhere")


def is_stream(path: Path) -> bool:
    """Tell whether the path is a pipe, a device or an open descriptor, which is appended to and never replaced."""
    is_descriptor = str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def is_folder(name: str) -> bool:
    """Tell whether the name is that of an existing folder, or ends in a slash."""
    return name.endswith(("/", os.sep)) or Path(name).is_dir()


def edition_names(inputs: Sequence[Input], folder: Path) -> dict[str, str]:
    """Map each XML input's name to its output's path inside `folder`."""
    names = {each.name: each.relative.removesuffix(".gz") for each in inputs if each.kind == "xml"}
    owners: dict[str, str] = {}
    for source, name in names.items():
        if (other := owners.setdefault(name.casefold(), source)) != source:
            raise UsageError(f"{other} and {source} would both become {folder / name}: name a folder that holds both")
    protect(inputs, (folder / name for name in names.values()))
    return names


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Lock an output while the block runs, because two runs that wrote it would mix their rows."""
    from filelock import FileLock, Timeout

    if not path.parent.is_dir():
        raise UsageError(f"can't write {path}: the folder {path.parent} does not exist")
    name = path.with_name(f".{path.name}.tachygraph-lock")
    lock = FileLock(name, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(f"another run is writing {path}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            name.unlink()
        lock.release()
