"""Finding the bundle for a model's name, and exporting a checkpoint into the cache on first use."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tachygraph.bundle import DEMO_BUNDLES, Bundle, is_bundle
from tachygraph.errors import BundleError, TachygraphError, UsageError, needs_extra
from tachygraph.options import check_choice
from tachygraph.tasks import TASKS
from tachygraph_kernels import machine

log = logging.getLogger("tachygraph")

DEMO = "demo"
TOKEN_TASKS = {name: spec.tagger for name, spec in TASKS.items() if spec.tagger}
"""Any token classifier can be exported for each of these tasks."""
_CACHE_LAYOUT = 1
Source = str | os.PathLike[str]


def find_bundle(model: Source | Bundle | None, task: str | None = None, *, trust_remote_code: bool = False) -> Bundle:
    """Open the bundle that `model` names, exporting it first if need be. The parameters are those of `load`."""
    if task is not None:
        check_choice("task", task, tuple(TASKS))
    if model is None or model == DEMO:
        if task is None:
            raise UsageError(f"name the task whose {model or 'published'} model you want: {', '.join(TASKS)}")
        if model is None:
            return _exported(TASKS[task].published, task, trust_remote_code)
        return Bundle.open(DEMO_BUNDLES / f"demo-{task}")
    if isinstance(model, Bundle):
        bundle = model
    elif is_bundle(Path(model).parent if Path(model).is_file() else Path(model)):
        bundle = Bundle.open(Path(model))
    else:
        bundle = _exported([os.fspath(model)], task, trust_remote_code)
    if task not in (None, bundle.manifest.task):
        named = bundle.path if model is bundle else model
        raise BundleError(f"{named} is a model for `{bundle.manifest.task}`, not for `{task}`")
    return bundle


def token_task(labels: Sequence[str]) -> str:
    """Return the task of a token classifier with these labels, for when the user names none."""
    fitting = (name for name, tagger in TOKEN_TASKS.items() if tagger.fits and tagger.fits(labels))
    return next(fitting, None) or next(name for name, tagger in TOKEN_TASKS.items() if not tagger.fits)


def demo_tasks() -> list[str]:
    """Return the names of the tasks that have a demo model."""
    return [name for name in TASKS if is_bundle(DEMO_BUNDLES / f"demo-{name}")]


def require_hub_id(source: str, error: type[TachygraphError]) -> None:
    """Raise `error` unless a source that is not a local path can be taken for a Hub id."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise error(f"{source} does not exist, and is not a Hub id of the form owner/name")
    if (owner := Path(source).parent).is_dir():  # This is most likely a mistyped path.
        raise error(f"{source} does not exist. It is not looked for on the Hub, as there is a folder {owner} here")


def _state(source: str) -> object:
    """Identify a source for the cache: a Hub id by its name, and a checkpoint by its files' sizes and times."""
    path = Path(source)
    if not path.exists():
        require_hub_id(source, BundleError)
        return source
    beside = "threshold.json" if path.suffix == ".pt" else "*"
    files = sorted(path.iterdir()) if path.is_dir() else [path, *sorted(path.parent.glob(beside))]
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]


def _cached(paths: Sequence[Path], task: str | None) -> Bundle | None:
    """Return the first undamaged bundle among `paths` that an export for this task would give again."""
    for path in paths:
        with suppress(BundleError):
            bundle = Bundle.open(path)
            own = bundle.manifest.task
            if own not in TOKEN_TASKS or own == (task if task in TOKEN_TASKS else token_task(bundle.manifest.labels)):
                return bundle
    return None


def _exported(sources: Sequence[str], task: str | None, trust_remote_code: bool) -> Bundle:
    key = hashlib.sha256(repr([_CACHE_LAYOUT, *map(_state, sources)]).encode()).hexdigest()[:16]
    folder, name = machine.cache_folder() / "bundles" / key, Path(sources[0]).resolve().name
    paths = [folder / slot / name for slot in ("any", *TOKEN_TASKS)]
    if bundle := _cached(paths, task):
        return bundle
    from filelock import FileLock

    names, state = " + ".join(sources), "is not a bundle" if Path(sources[0]).exists() else "is not a local path"
    with needs_extra("export", f"{names} {state}, and exporting it"):
        from tachygraph_export.pipeline import export
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire()
    except OSError as error:
        raise BundleError(f"can't write to the cache ({error}): run `tachygraph export` with -o") from error
    with lock:
        if bundle := _cached(paths, task):
            return bundle
        path = folder / (task if task in TOKEN_TASKS else "any") / name
        shutil.rmtree(path, ignore_errors=True)  # A cleaner of caches may have left part of it.
        log.warning("exporting %s once, to %s", names, path)
        return export(sources, path, task=task, trust_remote_code=trust_remote_code, tensorrt=False)
