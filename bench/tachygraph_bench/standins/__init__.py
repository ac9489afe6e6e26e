"""Checkpoints with seeded random weights, in the published architectures and file layouts.

They cost what the published models cost. What they output means nothing.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

Size = Literal["tiny", "full"]


def write_checkpoint(
    task: str, folder: Path, *, size: Size, seed: int = 0, texts: Sequence[str] = (), **own: Any
) -> list[Path]:
    """Returns the sources to export. Vocabularies are learnt from `texts`, or from built-in ones.

    `own` are keywords of the task's `write`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    return import_module(f"{__name__}.{task}").write(folder, size=size, seed=seed, texts=texts, **own)
