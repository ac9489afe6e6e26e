"""The benchmark of `linebreaks`."""

import random
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tachygraph.lines import split_lines
from tachygraph.parity import MAX_ERROR_FP32, NEAR_TIE_FP16, QUANTISED
from tachygraph.task import Text
from tachygraph.tasks.linebreaks.results import Break, Linebreaks
from tachygraph.tasks.linebreaks.task import CONTEXT, LOGITS, encode, logit
from tachygraph_bench.corpus import read_texts
from tachygraph_bench.plugin import Check, GridBatch, Plugin, Predict, Setup, SystemSpec, common_peers, int8_peer
from tachygraph_bench.standins.texts import latin
from tachygraph_kernels.rows import Array

_BOUNDARIES = 16
"""The most line boundaries in one text. The benchmark samples whole texts, and a page takes a CPU seconds."""
_SATURATED = 25
"""Logits are clipped here, because a larger one can't be recovered precisely from its probability."""


class Expected(NamedTuple):
    breaks: tuple[Break, ...]
    threshold: float


class LinebreaksPlugin(Plugin):
    task = "linebreaks"
    unit = "boundaries"
    latency_input = "one boundary"
    corpus_file = "salamanca/lines.jsonl"
    peers = (
        *common_peers("linebreaks"),
        # ONNX Runtime advises against dynamic int8 for convolutions.
        int8_peer("linebreaks", operators=["MatMul"]),
        SystemSpec("onnxruntime", "linebreaks:on_runtime", devices=("cpu",), options={"runtime": "tuned onnxruntime"}),
        SystemSpec("torch-trimmed", "linebreaks:tuned_torch", "other", options={"trimmed": True}),
        SystemSpec("authors", "linebreaks:authors", "authors", precision="fp32"),
    )

    def corpus(self, seed: int) -> list[Text]:
        rng, paragraphs = random.Random(seed), []
        for text in latin(3000, seed):
            width = rng.choice((24, 36, 44, 48, 56, 76))
            paragraphs.append([text[start : start + width].strip() for start in range(0, len(text), width)])
        return _cut(paragraphs)

    def read(self, path: Path) -> list[Text]:
        paragraphs = []
        for text in read_texts(path, self.task, keep_lines=True):
            if isinstance(text, str):
                lines = [" ".join(line.split()) for line in split_lines(text)]
                paragraphs += [list(paragraph) for filled, paragraph in groupby(lines, bool) if filled]
            else:
                paragraphs.append(list(text))
        return _cut(paragraphs)

    def count(self, setup: Setup, texts: Sequence[Any]) -> int:
        return sum(len(lines) - 1 for lines in texts)

    def latency_texts(self, setup: Setup, texts: Sequence[Any]) -> list[Text]:
        return [list(pair) for pair in dict.fromkeys(pair for lines in texts for pair in pairwise(lines))]

    def grid_texts(self, setup: Setup, texts: Sequence[Any], length: int) -> list[Text]:
        side = _side(length)
        if side is None:
            return []
        pairs = (pair for pair in self.latency_texts(setup, texts) if min(map(len, pair)) >= side)
        return [list(pair) for pair in dict.fromkeys((before[-side:], after[:side]) for before, after in pairs)]

    def grid_rows(self, setup: Setup, batch: int, length: int, rng: np.random.Generator) -> GridBatch | None:
        side = _side(length)
        if side is None:
            return None
        letters = rng.integers(ord("a"), ord("z") + 1, (batch, 2, side), np.uint32)
        return encode(letters.view(f"U{side}")[..., 0].tolist()), (LOGITS,)

    def reference(self, setup: Setup) -> Predict:
        from tachygraph_bench.references.linebreaks import LinebreaksReference

        reference = LinebreaksReference(setup.sources[0], device=setup.device)
        return lambda texts: (Expected(reference(lines), reference.threshold) for lines in texts)

    def check(self, expected: Expected, actual: Any, precision: str) -> Check:
        wanted, given = expected.breaks, actual.breaks if isinstance(actual, Linebreaks) else actual
        if [(each.line, each.by) for each in wanted] != [(each.line, each.by) for each in given]:
            return Check(len(wanted), len(wanted), len(wanted) or 1)
        cut, logits = logit(expected.threshold), _logits(wanted)
        # One text has too few logits to estimate their scale, so the threshold's logit stands in for it.
        scale = np.maximum(np.abs(logits), max(1, abs(cut)))
        limit = MAX_ERROR_FP32 if precision == "fp32" else NEAR_TIE_FP16 * scale
        errors = np.abs(_logits(given) - logits)
        changed = np.array([a.nonbreaking != b.nonbreaking for a, b in zip(wanted, given, strict=True)], bool)
        beyond = changed & (np.abs(logits - cut) > limit)
        if precision not in QUANTISED:
            beyond |= ~(errors <= limit)
        return Check(len(wanted), int(changed.sum()), int(beyond.sum()), float(errors.max(initial=0)))


def _cut(paragraphs: Iterable[list[str]]) -> list[Text]:
    return [lines[at : at + _BOUNDARIES + 1] for lines in paragraphs for at in range(0, len(lines) - 1, _BOUNDARIES)]


def _side(length: int) -> int | None:
    """Return how many characters of each line make a row of `length` positions, or None if no row has that length."""
    side = min(CONTEXT, (length - 9) // 2)
    return side if side > 0 and encode([("a" * side,) * 2]).lengths[0] == length else None


def _logits(breaks: Sequence[Break]) -> Array:
    return np.clip([logit(each.probability) for each in breaks], -_SATURATED, _SATURATED)


PLUGIN = LinebreaksPlugin()
