"""Reading the training data, and holding some of it out."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
JsonRow = dict[str, Any]


def records(path: Path) -> list[JsonRow]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def split(documents: Sequence[Item], share: float = 0.2) -> tuple[list[Item], list[Item]]:
    """Split documents deterministically into a training set and a held-out set, which gets `share` of them."""
    shuffled = random.Random(0).sample(documents, len(documents))
    held = round(share * len(documents))
    return shuffled[held:], shuffled[:held]


def without_copies(documents: Sequence[JsonRow], held_out: Sequence[str], *, run: int) -> list[JsonRow]:
    """Drop documents that largely duplicate a held-out text, judged by shared n-grams of `run` letters."""

    def runs(text: str) -> set[str]:
        letters = "".join(filter(str.isalpha, text.lower()))
        return {letters[start : start + run] for start in range(len(letters) - run + 1)}

    tested = [each for each in map(runs, held_out) if each]

    def is_copy(own: set[str]) -> bool:
        return any(2 * len(own & other) > min(len(own), len(other)) for other in tested)

    return [document for document in documents if not is_copy(runs(document["text"]))]
