"""Reading the training data, and holding some of it out."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Record = dict[str, Any]


def records(path: Path) -> list[Record]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def split(documents: Sequence[Item], share: float = 0.2) -> tuple[list[Item], list[Item]]:
    """Those to train on and those held out. The same documents always give the same split."""
    shuffled = random.Random(0).sample(documents, len(documents))
    held = round(share * len(documents))
    return shuffled[held:], shuffled[:held]


def without_copies(documents: Sequence[Record], held_out: Sequence[str], *, run: int) -> list[Record]:
    """Leaves out documents that are mostly a held-out text, or hold most of one, judged by runs of characters."""

    def runs(text: str) -> set[str]:
        letters = "".join(filter(str.isalpha, text.lower()))
        return {letters[start : start + run] for start in range(len(letters) - run + 1)}

    tested = [each for each in map(runs, held_out) if each]

    def is_copy(own: set[str]) -> bool:
        return any(2 * len(own & other) > min(len(own), len(other)) for other in tested)

    return [document for document in documents if not is_copy(runs(document["text"]))]
