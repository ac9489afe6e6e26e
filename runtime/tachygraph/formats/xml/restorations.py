"""Restored letters, dates and regions as TEI."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from tachygraph.formats.xml import tags
from tachygraph.formats.xml.additions import Additions
from tachygraph.formats.xml.editions import Unit
from tachygraph.formats.xml.flow import counts_letters
from tachygraph.formats.xml.placing import Placer
from tachygraph.results import Restoration

_TYPED = re.compile(r"\[[-#]\]|\.{3,}|.", re.DOTALL)


class Loss(NamedTuple):
    """Markers side by side, with each distinct restoration of them and its probability, the best first."""

    start: int
    end: int
    letters: int | None
    """None if the length is unknown."""
    fills: dict[str, float]


def losses(text: str, result: Restoration, part: Callable[[int], object] = lambda _: None) -> Iterator[Loss]:
    """Markers are joined where they touch, are of one kind, and `part` is equal for their offsets."""
    masks = [position.start for position in result.positions]
    for lacuna in result.lacunae:
        counted = masks[bisect_left(masks, lacuna.start) : bisect_left(masks, lacuna.end)]
        markers = sorted([*((start, True) for start in counted), *((gap.start, False) for gap in lacuna.gaps)])
        keyed, end, run = [], -1, 0
        for number, (start, known) in enumerate(markers):
            run += start != end or not known
            end = start + len(typed[0]) if (typed := _TYPED.match(text, start)) else start
            keyed.append(((run, known, part(start)), number, start, end))
        for (_, known, _), members in groupby(keyed, lambda each: each[0]):
            _, numbers, starts, ends = zip(*members, strict=True)
            fills: dict[str, float] = {}
            for candidate in lacuna.candidates:
                fill = "".join(candidate.fills[numbers[0] : numbers[-1] + 1])
                fills[fill] = fills.get(fill, 0) + math.exp(candidate.logprob)
            yield Loss(starts[0], ends[-1], len(numbers) if known else None, fills)


def notes(result: Restoration, ns: str = "") -> list[str]:
    """The likeliest period and region."""
    found = []
    assumed = " (label assumed)" if result.labels_assumed else ""
    if result.date and result.date.periods:
        start, end, probability = max(result.date.periods, key=lambda period: period.probability)
        date = f'<{ns}date notBefore="{start:04}" notAfter="{end:04}">{start}–{end}</{ns}date>{assumed}'
        found.append(tags.note("restore", "date", date, probability, ns))
    if region := result.region:
        probability = region.distribution.get(region.label, 0)
        found.append(tags.note("restore", "region", tags.escape(region.label) + assumed, probability, ns))
    return found


def write(additions: Additions, unit: Unit, placer: Placer, result: Restoration, *, main: bool) -> None:
    for start, end, _, fills in losses(placer.text, result, lambda start: placer.character(start).element):
        first = placer.character(start)
        if not fills or (first.element is not None and not counts_letters(first.element)):
            continue
        if first.element is not None:
            additions.markup.wrap(first.start, first.end, *tags.readings(fills, tags.prefix(first.parent)))
        elif (trimmed := placer.trim(start, end))[0] < trimmed[1]:  # signs that were typed as text
            stretch = placer.stretch(*trimmed)
            if stretch.parent is None:
                additions.stand_off(unit, stretch, "restoration", *next(iter(fills.items())))
            else:
                additions.markup.wrap(stretch.start, stretch.end, *tags.readings(fills, tags.prefix(stretch.parent)))
    if main:
        additions.note(unit, notes(result, additions.namespace(unit)))
