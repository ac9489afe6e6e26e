"""An edition's gaps as markers for the model, and restored letters, dates and regions as TEI."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tachygraph.formats.document import Document
from tachygraph.formats.xml import tags
from tachygraph.formats.xml.annotation import Additions, Annotator, Body
from tachygraph.formats.xml.editions import Running
from tachygraph.formats.xml.placing import Placer
from tachygraph.formats.xml.source import Element, number
from tachygraph.formats.xml.tags import credit, escape
from tachygraph.tasks.restore.alphabet import GAP, MASK
from tachygraph.tasks.restore.results import Restoration

MAX_COUNTED_GAP = 200
"""A longer gap is read as one of unknown length."""

_CHARACTERS = (None, "character", "characters", "char", "chars", "letter", "letters")
_TYPED = re.compile(r"\[[-#]\]|\.{3,}|.", re.DOTALL)


class RestoreAnnotator(Annotator):
    def body(self, document: Document, result: Restoration) -> Body:
        edits = []
        for start, end, letters, fills in losses(document.whole, result):
            size = f'quantity="{letters}"' if letters else 'extent="unknown"'
            before, after = readings(fills) if fills else ("", "")
            edits.append((start, end, f'{before}<gap reason="lost" {size} unit="character"/>{after}'))
        return Body(tags.block(document.whole, edits), notes=[tags.note("restore", *each) for each in notes(result)])

    def annotate(self, additions: Additions, texts: Sequence[tuple[Running, Restoration | None]]) -> None:
        for running, result in texts:
            if result is not None:
                _write_readings(additions, Placer(additions.markup, running), result)
                if running.kind == "main":
                    for note in notes(result, running.unit.prefix):
                        additions.note(running.unit, *note)


def counts_letters(gap: Element) -> bool:
    """Say whether a gap stands for letters lost within a line, and not for whole lines or an editor's abridgement."""
    abridged = gap.get("reason") in ("ellipsis", "sampling", "editorial")
    return gap.get("unit") in _CHARACTERS and not abridged and _size(gap) <= MAX_COUNTED_GAP


def _size(gap: Element) -> int:
    return number(gap.get("quantity") or gap.get("extent")) or 0


def markers(gap: Element) -> str:
    """Return the markers that stand for a `gap` element in the text that the model reads."""
    exact = counts_letters(gap) and gap.get("precision") in (None, "high")
    return (MASK * _size(gap) if exact else "") or GAP


class Loss(NamedTuple):
    """Markers side by side, with each distinct restoration of them and its probability, the best first."""

    start: int
    end: int
    letters: int | None
    """None if the length is unknown."""
    fills: dict[str, float]


def losses(text: str, result: Restoration, part: Callable[[int], object] = lambda _: None) -> Iterator[Loss]:
    """Yield the losses. Markers are joined where they touch, are of one kind, and have an equal `part`."""
    masks = [position.start for position in result.positions]
    for lacuna in result.lacunae:
        counted = masks[bisect_left(masks, lacuna.start) : bisect_left(masks, lacuna.end)]
        markers = sorted([*((start, True) for start in counted), *((gap.start, False) for gap in lacuna.gaps)])
        keyed, end, run = [], -1, 0
        for index, (start, known) in enumerate(markers):
            run += start != end or not known
            end = start + len(typed[0]) if (typed := _TYPED.match(text, start)) else start
            keyed.append(((run, known, part(start)), index, start, end))
        for (_, known, _), members in groupby(keyed, lambda each: each[0]):
            _, indices, starts, ends = zip(*members, strict=True)
            fills: dict[str, float] = {}
            for candidate in lacuna.candidates:
                fill = "".join(candidate.fills[indices[0] : indices[-1] + 1])
                fills[fill] = fills.get(fill, 0) + math.exp(candidate.logprob)
            yield Loss(starts[0], ends[-1], len(indices) if known else None, fills)


def notes(result: Restoration, ns: str = "") -> Iterator[tuple[str, str, float]]:
    """Yield the type, markup and probability of a note for the likeliest period, and of one for the region."""
    assumed = " (label assumed)" if result.labels_assumed else ""
    if result.date and result.date.periods:
        start, end, probability = max(result.date.periods, key=lambda period: period.probability)
        date = f'<{ns}date notBefore="{_year(start)}" notAfter="{_year(end)}">{start}–{end}</{ns}date>'
        yield "date", date + assumed, probability
    if region := result.region:
        yield "region", escape(region.label) + assumed, region.distribution.get(region.label, 0)


def _year(year: int) -> str:
    """XML Schema wants four digits, not counting the sign."""
    return f"{year:05}" if year < 0 else f"{year:04}"


def readings(fills: dict[str, float], ns: str = "") -> tuple[str, str]:
    """Return the markup before and after a gap that offers these restorations. The gap stays the lemma."""
    ours = credit("restore")
    offered = "".join(
        f'<{ns}rdg{credit("restore", p)}><{ns}supplied reason="lost"{credit("restore", p)}>{escape(fill)}'
        f"</{ns}supplied></{ns}rdg>"
        for fill, p in fills.items()
    )
    best = next(iter(fills.values()))
    return f'<{ns}app type="alternative"{credit("restore", best)}><{ns}lem{ours}>', f"</{ns}lem>{offered}</{ns}app>"


def _write_readings(additions: Additions, placer: Placer, result: Restoration) -> None:
    for start, end, _, fills in losses(placer.text, result, lambda start: placer.character(start).element):
        first = placer.character(start)
        if not fills or (first.element is not None and not counts_letters(first.element)):
            continue
        if first.element is not None:
            additions.markup.wrap(first.start, first.end, *readings(fills, tags.prefix(first.parent)))
        elif (trimmed := placer.trim(start, end))[0] < trimmed[1]:  # The signs were typed as text.
            stretch = placer.stretch(*trimmed)
            if stretch.parent is None:
                additions.stand_off(placer.unit, stretch, "restoration", *next(iter(fills.items())))
            else:
                additions.markup.wrap(stretch.start, stretch.end, *readings(fills, tags.prefix(stretch.parent)))
