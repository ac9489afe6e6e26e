"""Observe the repository's collator. It damages text at random, so it is only ever given synthetic text."""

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
from tachygraph_export.restore.remote import repository_errors


class CollatedRow(NamedTuple):
    """This is one row before and after collating. Ids are held as strings of code points, which begin with [SOS]."""

    whole: str
    ids: str
    words: str
    origins: list[int]
    """This has the position in `whole` that each of `ids` came from."""


class Collator:
    def __init__(self, collate: Callable[[list[dict[str, Any]]], Any], alphabet: Alphabet) -> None:
        self._collate, self._alphabet = collate, alphabet
        self.keys: dict[str, str] = {}
        """This maps our input names to the collator's."""
        self._gap_labels: dict[str, Counter[tuple[bool, int]]] = {}

    def observe(self, rows: Sequence[str]) -> list[CollatedRow]:
        """Collate `rows`, and return the results. Rows that come back cropped or with several new gaps are left out."""
        with repository_errors("collating a batch"):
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
            seen.append(CollatedRow(whole, damaged, found[: len(damaged)], origins))
            for at, origin in enumerate(origins):
                if damaged[at] == self._alphabet.gap != whole[origin]:
                    for name in labels.keys() - self.keys.values():
                        answer = len(damaged) < len(whole), int(labels[name][index, at])
                        self._gap_labels.setdefault(name, Counter())[answer] += 1
        return seen

    @property
    def longer_class(self) -> int:
        """Return the gap head's class for "more than one letter". It is 1 unless the training labels say otherwise."""
        return int(all(seen.keys() != {(True, 0), (False, 1)} for seen in self._gap_labels.values()))

    def _batch(self, rows: Sequence[str]) -> Mapping[str, Any]:
        # The generators are seeded, so that an export can be repeated.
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
        """Return the position in `whole` of each id in `damaged`, or None if there is no unique alignment.

        A mask replaces one id, and one gap may replace any number of them.
        """
        lost, markers = len(whole) - len(damaged), (self._alphabet.mask, self._alphabet.gap)
        cuts = [at for at, each in enumerate(damaged) if each == self._alphabet.gap] if lost else [len(whole)]
        fitting = []
        for cut in cuts if lost >= 0 else ():
            origins = [at + lost * (at > cut) for at in range(len(damaged))]
            if all(each == whole[at] or each in markers for each, at in zip(damaged, origins, strict=True)):
                fitting.append(origins)
        return fitting[0] if len(fitting) == 1 else None
