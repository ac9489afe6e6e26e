"""Watching the repository's collator. It damages text at random, so it only ever sees text that we make up."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from tachygraph.errors import ExportError
from tachygraph.tasks.restore.alphabet import Alphabet
from tachygraph.tasks.restore.queries import CHARACTER_IDS, WORD_IDS
from tachygraph_export.restore.original import roles
from tachygraph_export.restore.remote import theirs


class Seen(NamedTuple):
    """One row, as strings of ids that begin with [SOS]."""

    whole: str
    ids: str
    words: str
    origins: list[int]
    """Each id's place in `whole`."""


class Collator:
    def __init__(self, collate: Callable[[list[dict[str, Any]]], Any], alphabet: Alphabet) -> None:
        self._collate, self._alphabet = collate, alphabet
        self.keys: dict[str, str] = {}
        """Its names for our inputs."""
        self._gap_labels: dict[str, Counter[tuple[bool, int]]] = {}

    def watch(self, rows: Sequence[str]) -> list[Seen]:
        """Leaves out rows that come back cropped, or with more than one new gap."""
        with theirs("collating a batch"):
            batch = self._batch(rows)
            self.keys = roles(list(batch))
            if not {CHARACTER_IDS, WORD_IDS} <= self.keys.keys():
                raise ExportError(f"can't tell which of the collator's outputs ({', '.join(batch)}) are the word ids")
            ids, words = (np.asarray(batch[self.keys[role]]) for role in (CHARACTER_IDS, WORD_IDS))
            if ids.shape != words.shape or len(ids) != len(rows):
                raise ExportError("the collator does not give one word id for each character")
            labels = {name: np.asarray(each) for name, each in batch.items() if np.shape(each) == ids.shape}
            strings = [["".join(map(chr, row)) for row in each.tolist()] for each in (ids, words)]
        seen, padding = [], self._alphabet.ids.get("[PAD]", "\0")
        for index, (row, damaged, found) in enumerate(zip(rows, *strings, strict=True)):
            whole, damaged = self._alphabet.start + row, damaged.rstrip(padding)
            if (origins := self._align(whole, damaged)) is None:
                continue
            seen.append(Seen(whole, damaged, found[: len(damaged)], origins))
            for at, origin in enumerate(origins):
                if damaged[at] == self._alphabet.gap != whole[origin]:
                    for name in labels.keys() - self.keys.values():
                        answer = len(damaged) < len(whole), int(labels[name][index, at])
                        self._gap_labels.setdefault(name, Counter())[answer] += 1
        return seen

    @property
    def longer_class(self) -> int:
        """The gap head's class for "more than one letter": 1, unless the training labels say otherwise."""
        return int(all(seen.keys() != {(True, 0), (False, 1)} for seen in self._gap_labels.values()))

    def _batch(self, rows: Sequence[str]) -> Mapping[str, Any]:
        # Seeded, so that an export can be repeated.
        state, numpy_state, seed = random.getstate(), np.random.get_state(), sum(map(ord, "".join(rows)))
        try:
            with torch.random.fork_rng(devices=[]):
                random.seed(seed), np.random.seed(seed % 2**32), torch.manual_seed(seed)
                return self._collate(
                    [{"input_ids": [*map(ord, row)], "text": self._alphabet.decode(row)} for row in rows]
                )
        finally:
            random.setstate(state), np.random.set_state(numpy_state)

    def _align(self, whole: str, damaged: str) -> list[int] | None:
        """Masks keep their places, and one gap may stand for any number of ids."""
        lost, markers = len(whole) - len(damaged), (self._alphabet.mask, self._alphabet.gap)
        cuts = [at for at, each in enumerate(damaged) if each == self._alphabet.gap] if lost else [len(whole)]
        fitting = []
        for cut in cuts if lost >= 0 else ():
            origins = [at + lost * (at > cut) for at in range(len(damaged))]
            if all(each == whole[at] or each in markers for each, at in zip(damaged, origins, strict=True)):
                fitting.append(origins)
        return fitting[0] if len(fitting) == 1 else None
