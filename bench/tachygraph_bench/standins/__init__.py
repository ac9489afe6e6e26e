"""Stand-ins: checkpoints with seeded random weights, in the published architectures and file layouts.

They take as long to run as the published models, but their output means nothing.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

Size = Literal["tiny", "full"]
DIRECTIONS = ("forward", "backward")


def write_checkpoint(
    task: str, folder: Path, *, size: Size, seed: int = 0, texts: Sequence[str] = (), **task_options: Any
) -> list[Path]:
    """Write a stand-in for `task` into `folder`, and return the sources to export.

    `size` is "full" for the published size or "tiny" for tests. `seed` fixes the weights. Vocabularies are learnt from
    `texts`, or from generated text. `task_options` are passed to `write` in the task's module.
    """
    folder.mkdir(parents=True, exist_ok=True)
    return import_module(f"{__name__}.{task}").write(folder, size=size, seed=seed, texts=texts, **task_options)


def checkpoint_sources(folder: Path) -> list[Path]:
    """Return the sources to export from a checkpoint's `folder`. A language model has one for each direction."""
    return [folder / name for name in DIRECTIONS if (folder / name).is_dir()] or [folder]
