"""Encode words as the input of each direction, with the steps at which its hidden states are read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tachygraph.tasks.embed.words import Split
from tachygraph.unicode import code_points
from tachygraph_kernels.rows import Array, offsets_of, runs

_SPACE = ord(" ")


class Direction:
    """One language model of the stack, as the manifest describes it."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.name: str = settings["name"]
        self.width: int = settings["width"]
        self.delimiter = code_points(settings["delimiter"])
        known = code_points("".join(settings["characters"]))
        # The last entry, 0, stands for every higher code point.
        self._ids = np.zeros(int(known.max(initial=0)) + 2, np.int64)
        self._ids[known] = list(settings["characters"].values())

    def ids(self, codes: Array) -> Array:
        return self._ids.take(codes, mode="clip")


class Sentences(NamedTuple):
    """Packed sentences, none of them empty."""

    ids: Array
    """[characters, directions]"""
    lengths: Array
    positions: Array
    """[reads, directions]: the step of its sentence at which each state is read."""
    reads: Array
    """The number of reads in each sentence."""

    def targets(self) -> Array:
        """Return the character after each read, which is what its state predicts."""
        following = self.positions + 1 + offsets_of(self.lengths)[:-1].repeat(self.reads)[:, None]
        return np.take_along_axis(self.ids, following.clip(max=len(self.ids) - 1), 0)


def at_words(words: Split, directions: Sequence[Direction]) -> Sentences:
    """Encode each text's words joined by spaces. A state is read after the character that follows each word."""
    reads = np.diff(words.bounds)
    reads = reads[reads > 0]
    sizes = words.ends - words.starts + 1
    places = offsets_of(sizes)
    body = words.codes[runs(words.starts, sizes)]
    body[places[1:] - 1] = _SPACE
    limits = places[offsets_of(reads)]
    spans, lead = np.diff(limits), len(directions[0].delimiter)
    lengths = spans + lead
    origins = offsets_of(lengths)[:-1]
    inside = runs(origins + lead, spans)
    ids = np.empty((len(body) + lead * len(reads), len(directions)), np.int64)
    positions = np.empty((len(sizes), len(directions)), np.int64)
    for column, direction in enumerate(directions):
        if direction.name == "forward":
            codes = body
            positions[:, column] = lead + places[1:] - 1 - limits[:-1].repeat(reads)
        else:  # The text is reversed, and the closing space stays last.
            codes = body[(limits[:-1] + limits[1:] - 2).repeat(spans) - np.arange(len(body))]
            codes[limits[1:] - 1] = _SPACE
            positions[:, column] = lead + limits[1:].repeat(reads) - 1 - places[:-1]
        ids[inside, column] = direction.ids(codes)
        ids[origins[:, None] + np.arange(lead), column] = direction.ids(direction.delimiter)
    return Sentences(ids, lengths, positions, reads)


def at_characters(words: Split, directions: Sequence[Direction]) -> Sentences:
    """Encode as `at_words` does, but read a state before every character except the closing space."""
    ids, lengths, _, _ = at_words(words, directions)
    lead = len(directions[0].delimiter)
    reads = lengths - lead - 1
    positions = runs(np.full(len(reads), lead - 1), reads)
    return Sentences(ids, lengths, positions[:, None].repeat(len(directions), 1), reads)
