"""Checking labelled spans against the original model's."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from tachygraph.parity import MAX_ERROR_FP32, NEAR_TIE_FP16
from tachygraph.tasks.tagging import Span
from tachygraph_bench.plugin import TOLERANCES, Check


class Decision(NamedTuple):
    """The choice of a token's or word's label. The offsets cover its neighbours, whose spans it can join or split."""

    start: int
    end: int
    margin: float
    """The gap between the best label's logit and the second best."""


class ExpectedSpans(NamedTuple):
    """The original model's spans for one text, with what is needed to recognise near ties."""

    spans: tuple[Span, ...]
    decisions: tuple[Decision, ...]
    scale: float
    """The root mean square of the logits."""

    def ties(self, precision: str) -> list[Decision]:
        limit = 2 * MAX_ERROR_FP32 if precision == "fp32" else NEAR_TIE_FP16 * self.scale
        return [decision for decision in self.decisions if decision.margin <= limit]


def check_spans(expected: ExpectedSpans, actual: Sequence[Span], precision: str = "fp32") -> Check:
    """Compare spans. Differing spans are excused only by a near tie among them, and equal ones must score the same."""
    wanted, given = ({span[:4]: span.score for span in spans} for spans in (expected.spans, actual))
    ties = sorted(expected.ties(precision))
    starts, reach = [tie.start for tie in ties], [-1, *accumulate((tie.end for tie in ties), max)]

    def has_tie(start: int, end: int) -> bool:
        return reach[bisect_left(starts, end)] > start

    stretches: list[list[int]] = []
    for start, end, *_ in sorted(wanted.keys() ^ given.keys()):
        if stretches and start < stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([start, end])
    errors = {key: abs(wanted[key] - given[key]) for key in wanted.keys() & given.keys()}
    beyond = sum(not has_tie(*stretch) for stretch in stretches) + len(actual) - len(given)
    beyond += sum(not (error <= TOLERANCES.get(precision, 1) or has_tie(*key[:2])) for key, error in errors.items())
    changed = max(len(wanted.keys() - given.keys()), len(given.keys() - wanted.keys()))
    return Check(max(len(wanted), len(given)), changed, beyond, max(errors.values(), default=0.0))
