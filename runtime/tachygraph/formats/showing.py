"""What the terminal and the HTML report both show of a result, apart from any markup."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tachygraph.results import Candidate
from tachygraph.tasks.tagging import split_label

# What could move a terminal's cursor, change its state or reorder its text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """With one visible character for each control character, so that offsets still hold."""
    return _CONTROLS.sub(lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "\ufffd", text)


def count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def percent(probability: float) -> str:
    """Never rounds a possibility to 0% or a doubt to 100%."""
    if 0 < probability < 0.001:
        return "<0.1%"
    if 0.999 < probability < 1:
        return ">99.9%"
    return f"{probability:.0%}" if 0.1 <= probability <= 0.99 else f"{probability:.1%}"


def hues(labels: Sequence[str]) -> defaultdict[str, int]:
    """Steps of the golden angle keep any number of labels apart, and a label's colour the same in every document."""
    kinds = sorted({split_label(label)[1] for label in labels} - {"O"})
    return defaultdict(int, {kind: round(250 + 137.508 * index) % 360 for index, kind in enumerate(kinds)})


def reading(damaged: str, candidate: Candidate) -> Iterator[tuple[str, bool]]:
    """A lacuna's pieces, and whether each is restored. Neighbouring markers share one pair of brackets, as in print."""
    from tachygraph.tasks.restore.sites import MARKER  # every command imports this module

    kept = MARKER.split(damaged)
    yield kept[0], False
    supplied = ""
    for index, (fill, after) in enumerate(zip(candidate.fills, kept[1:], strict=True), 1):
        supplied += fill
        if after or index == len(candidate.fills):
            yield f"[{supplied}]", True
            yield after, False
            supplied = ""
