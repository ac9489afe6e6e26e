"""The five tasks."""

from importlib import import_module
from typing import NamedTuple

from tachygraph import options
from tachygraph.errors import BundleError
from tachygraph.tasks.base import Task


class TaskInfo(NamedTuple):
    options: type
    published: tuple[str, ...]
    """The Hub ids of the default model."""
    pieces: str | None = None
    """What the items are called, if a text may be given as a list."""
    vectors: bool = False
    """Its results hold a vector for each word."""


TASKS = {
    "sections": TaskInfo(options.SectionsOptions, ("ERCDiDip/charter-diplomatic-segmentation",), "words"),
    "entities": TaskInfo(options.EntitiesOptions, ("ainouche-abderahmane/grammateus",)),
    "linebreaks": TaskInfo(options.LinebreaksOptions, ("mpilhlt/canine-salamanca-boundary-classifier",), "lines"),
    "restore": TaskInfo(options.RestoreOptions, ("BeRestoral/DualEmbRoformer-slav",)),
    "embed": TaskInfo(
        options.EmbedOptions,
        ("dekmATtud/mhd-flair-raw-forward", "dekmATtud/mhd-flair-raw-backward"),
        "words",
        vectors=True,
    ),
}


def task_class(name: str) -> type[Task]:
    if name not in TASKS:
        raise BundleError(f"this bundle is for `{name}`, a task that this release does not have: upgrade tachygraph")
    return getattr(import_module(f"{__name__}.{name}"), f"{name.capitalize()}Task")
