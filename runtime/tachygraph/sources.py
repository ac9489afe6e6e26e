"""From what a user calls a model to a bundle."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from tachygraph import machine
from tachygraph.bundle import FORMAT, GRAPH, MANIFEST, PROBES, WEIGHTS, Bundle
from tachygraph.errors import BundleError, UsageError, needs_extra
from tachygraph.options import check_choice
from tachygraph.tasks import TASKS

log = logging.getLogger("tachygraph")

DEMO = "demo"
DEMO_BUNDLES = Path(__file__).parent / "demo"
Source = str | os.PathLike[str]


def find_bundle(model: Source | None, task: str | None = None, *, trust_remote_code: bool = False) -> Bundle:
    """`model` is a bundle, a checkpoint (exported once into the cache), "demo", or None for the published model."""
    if task is not None:
        check_choice("task", task, tuple(TASKS))
    if model is None or model == DEMO:
        if task is None:
            raise UsageError(f"name the task whose {model or 'published'} model you want: {', '.join(TASKS)}")
        path = DEMO_BUNDLES / f"demo-{task}" if model else _exported(TASKS[task].published, task, trust_remote_code)
    elif (Path(model) / MANIFEST).exists() or all((Path(model) / name).exists() for name in (GRAPH, WEIGHTS, PROBES)):
        path = Path(model)
    else:
        path = _exported([os.fspath(model)], task, trust_remote_code)
    bundle = Bundle.open(path)
    if task not in (None, bundle.manifest.task):
        raise BundleError(f"{model} is a model for `{bundle.manifest.task}`, not for `{task}`")
    return bundle


def is_hub_id(source: str) -> bool:
    """For a name that is no file here. With a folder named like its owner, it is more likely a mistyped path."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)) and not Path(source).parent.is_dir()


def _state(source: str) -> object:
    """What identifies a source: a Hub id's name, or a local checkpoint's files as they are now."""
    path = Path(source)
    if path.exists():
        files = sorted(path.iterdir()) if path.is_dir() else [path, *sorted(path.parent.glob("threshold.json"))]
        return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    if not is_hub_id(source):
        raise BundleError(f"{source} does not exist, and is not a Hub id of the form owner/name")
    return source


def _cached(sources: Sequence[str], task: str | None) -> Path:
    key = hashlib.sha256(repr([FORMAT, task, *map(_state, sources)]).encode()).hexdigest()[:16]
    return machine.cache_folder() / "bundles" / key / Path(sources[0]).resolve().name


def _exported(sources: Sequence[str], task: str | None, trust_remote_code: bool) -> Path:
    # A token classifier's bundle depends on the task that was asked for, unless its labels gave the same one.
    path = _cached(sources, None)
    if task in ("sections", "entities") and not (path.exists() and Bundle.open(path).manifest.task == task):
        path = _cached(sources, task)
    if not path.exists():
        from filelock import FileLock

        with needs_extra("export", f"{' and '.join(sources)} is not a bundle, and exporting it"):
            from tachygraph_export.pipeline import export
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BundleError(f"can't write to the cache ({error}): run `tachygraph export` with -o") from error
        with FileLock(path.parent / ".lock"):
            if not path.exists():
                log.warning("exporting %s once, to %s", " and ".join(sources), path)
                export(sources, path, task=task, trust_remote_code=trust_remote_code, tensorrt=False)
    return path
