"""`linebreaks`: whether the last word of a line continues on the next."""

import math
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, repeat

import numpy as np

from tachygraph.lines import ABBREVIATION_MARKS, HYPHENS, final_hyphen, rejoin, split_lines
from tachygraph.options import LinebreaksOptions
from tachygraph.results import Break, Linebreaks
from tachygraph.rows import LENGTH, MASK, Array, Rows
from tachygraph.tasks.base import Forward, Task, Text

CONTEXT = 40
"""Characters on either side of the boundary."""
RATE = 4
"""Characters to a molecule, the unit of CANINE's deep layers."""
MAX_LENGTH = 92
LOGITS = "logits"
EXACT_LOGITS = "exact_logits"
"""The same values, which a backend in lower precision computes in full precision."""

_REACH = 8 * CONTEXT
"""NFC shortens no text to an eighth, so the context lies within this many characters of a line's ends."""
_CHUNK = 8192
"""Pairs that are held as arrays at once."""


def clean(line: str) -> str:
    """A line as the network sees it. The middle of a long one is left out."""
    line = line.replace(ABBREVIATION_MARKS[0], "").replace(ABBREVIATION_MARKS[1], "")
    return unicodedata.normalize("NFC", line if len(line) <= 2 * _REACH else line[:_REACH] + line[-_REACH:])


def encode(pairs: Sequence[tuple[str, str]]) -> Rows:
    """One row for each pair of clean lines.

    The model was trained on rows padded to 128, and its convolutions see the padding. The last real position reads
    two more, and the last molecule is dropped, so each row keeps that much of the padding and no more.
    """
    texts = [f"\ue000{before[-CONTEXT:]}↵{after[:CONTEXT]}\ue001" for before, after in pairs]
    real = np.fromiter(map(len, texts), np.int64, len(texts))
    lengths = -(-(real + 2 + RATE) // RATE) * RATE
    codes = np.array(texts, f"U{MAX_LENGTH}").view(np.uint32).reshape(-1, MAX_LENGTH)
    positions = np.arange(MAX_LENGTH)
    kept = positions < lengths[:, None]
    return Rows({"input_ids": codes[kept], MASK: (positions < real[:, None])[kept]}, {LENGTH: lengths})


def sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def logit(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability) - math.log1p(-probability)
    return math.copysign(math.inf, probability - 0.5)


class LinebreaksTask(Task):
    # The deep layers see a quarter of these.
    batch_tokens = {"cpu": 2048, "cuda": 65536}  # noqa: RUF012
    takes_pieces = True

    @property
    def group_characters(self) -> int:
        # Most rows have the greatest length, so sorting needs few of them.
        return self.limits.tokens * (2 if self.limits.packed else 8)

    def run(self, texts: Sequence[Text], forward: Forward, options: LinebreaksOptions) -> list[Linebreaks]:
        threshold = self.manifest.settings["threshold"] if options.threshold is None else options.threshold
        documents = [split_lines(text) for text in texts]
        lines: list[str] = []
        numbers: list[int] = []
        firsts: list[int] = []
        bounds = [0]
        for text, own in zip(texts, documents, strict=True):
            if isinstance(text, str):
                # Training lines have no indentation, trailing spaces or runs of them.
                own = [" ".join(line.split()) for line in own]
                found: Sequence[int] = [number for number in range(1, len(own)) if own[number - 1] and own[number]]
            else:
                found = range(1, len(own))
            numbers += found
            firsts += map((len(lines) - 1).__add__, found)
            bounds.append(len(numbers))
            lines += map(clean, own)

        ruled = np.array([line.rstrip()[-1:] in HYPHENS and final_hyphen(line) is not None for line in lines], bool)
        ruled = ruled[firsts]
        probabilities = np.ones(len(firsts))
        probabilities[~ruled] = self._score(lines, np.array(firsts, np.int64)[~ruled], forward, threshold)
        by = map(("model", "hyphen").__getitem__, ruled.tolist())
        fields = zip(numbers, (probabilities >= threshold).tolist(), probabilities.tolist(), by, strict=True)
        breaks = tuple(map(tuple.__new__, repeat(Break), fields))  # half the time of Break(...)
        return [
            Linebreaks(rejoin(own, breaks[start:end]), breaks[start:end])
            for own, (start, end) in zip(documents, pairwise(bounds), strict=True)
        ]

    def _score(self, lines: Sequence[str], firsts: Array, forward: Forward, threshold: float) -> Array:
        """The probability that each of the lines at `firsts` continues."""

        def chunk(start: int) -> Array:
            distinct: dict[tuple[str, str], int] = {}
            which = [
                distinct.setdefault((lines[first], lines[first + 1]), len(distinct))
                for first in firsts[start : start + _CHUNK].tolist()
            ]
            return self._probabilities(list(distinct), forward, threshold)[which]

        starts = range(0, len(firsts), _CHUNK)
        parts = [np.empty(0), *map(chunk, starts[:1])]
        if starts[1:]:  # a whole book as one text: encode while the device runs
            with ThreadPoolExecutor(self.limits.lanes + 1, "tachygraph") as pool:
                parts += pool.map(chunk, starts[1:])
        return np.concatenate(parts)

    def _probabilities(self, pairs: Sequence[tuple[str, str]], forward: Forward, threshold: float) -> Array:
        logits = forward(encode(pairs), (LOGITS,))[LOGITS][:, 0]
        doubt = self.limits.doubt
        if doubt and (near := np.flatnonzero(abs(logits - logit(threshold)) <= doubt)).size:
            logits[near] = forward(encode([pairs[index] for index in near]), (EXACT_LOGITS,))[EXACT_LOGITS][:, 0]
        return sigmoid(logits)
