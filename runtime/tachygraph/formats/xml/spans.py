"""Entities and sections, written into an edition."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tachygraph.formats.xml import tags, vocabulary
from tachygraph.formats.xml.additions import Additions
from tachygraph.formats.xml.editions import Unit
from tachygraph.formats.xml.placing import Placer
from tachygraph.formats.xml.source import Element, local
from tachygraph.results import Span


class Mark(NamedTuple):
    """A name or section that the editors marked."""

    start: int
    end: int
    kind: str | None
    """Comparable with `_kind` of a label. None agrees with any."""
    element: Element


def write(additions: Additions, unit: Unit, placer: Placer, found: Sequence[Span]) -> None:
    task = additions.task
    trimmed = (_cut(placer, span, span.start, span.end) for span in found)
    spans = sorted((span for span in trimmed if span.start < span.end), key=lambda span: (span.start, -span.end))
    if marks := list(_marks(placer, task)):
        review = _review_sections if task == "sections" else _review_entities
        spans = list(review(_Review(additions, unit, placer), spans, marks))
    placed = [(placer.stretch(span.start, span.end), span) for span in spans]
    open_until: list[int] = []
    for stretch, span in sorted(placed, key=lambda each: (each[0].start, -each[0].end)):
        while open_until and open_until[-1] <= stretch.start:
            open_until.pop()
        if stretch.parent is None or (open_until and open_until[-1] < stretch.end):
            additions.stand_off(unit, stretch, span.label, placer.text[span.start : span.end], span.score)
            continue
        open_until.append(stretch.end)
        name, kind = tags.span_element(task, span.label), f' type="{tags.label(span.label)}"'
        if unit.dialect == "cei" and span.label.lower() in vocabulary.SECTIONS:
            name, kind = span.label.lower(), ""
        name = tags.prefix(stretch.parent) + name
        additions.markup.wrap(
            stretch.start, stretch.end, f"<{name}{kind}{tags.credit(task, span.score)}>", f"</{name}>"
        )


def _cut(placer: Placer, span: Span, start: int, end: int) -> Span:
    start, end = placer.trim(start, end)
    return Span(start, end, span.label, span.text, span.score)


def _kind(label: str) -> str:
    element = tags.span_element("entities", label)
    return label.lower() if element == "rs" else element


def _marks(placer: Placer, task: str) -> Iterator[Mark]:
    for start, end, element in placer.marked():
        name = local(element.tag)
        if task == "entities":
            stated = element.get("type")
            yield Mark(start, end, vocabulary.NAMES[name] or (stated and _kind(stated)), element)
        else:
            # A `seg` may be anything. It counts where it names a part of a charter.
            names = (name, element.get("function", ""), element.get("type", ""), element.get("ana", "").lstrip("#"))
            if kind := next((each.lower() for each in names if each.lower() in vocabulary.SECTIONS), None):
                yield Mark(start, end, kind, element)


def _outermost(marks: list[Mark]) -> list[Mark]:
    kept: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: (mark.start, -mark.end)):
        if not kept or mark.start >= kept[-1].end:
            kept.append(mark)
    return kept


def _overlaps(spans: list[Span], marks: list[Mark]) -> Iterator[tuple[Span, list[Mark]]]:
    """Both are in order, and the marks don't overlap one another."""
    first = 0
    for span in spans:
        while first < len(marks) and marks[first].end <= span.start:
            first += 1
        last = first
        while last < len(marks) and marks[last].start < span.end:
            last += 1
        yield span, marks[first:last]


class _Review:
    def __init__(self, additions: Additions, unit: Unit, placer: Placer) -> None:
        self._additions, self._unit, self.placer = additions, unit, placer

    def has_letters(self, start: int, end: int) -> bool:
        return any(self.placer.text[at].isalnum() for at in range(start, end))

    def same_words(self, span: Span, mark: Mark) -> bool:
        edges = sorted((span.start, mark.start)), sorted((span.end, mark.end))
        return not any(self.has_letters(*edge) for edge in edges)

    def disagree(self, mark: Mark, span: Span | None, *, extent: bool = False) -> None:
        text, element = self.placer.text, mark.element
        name = local(element.tag)
        editor = f"{name} {mark.kind}" if name in ("seg", "rs", "name") and mark.kind else name
        model = "nothing" if span is None else span.label
        if span is not None and extent:
            model += f' on "{" ".join(text[span.start : span.end].split())[:80]}"'
        offset = self._additions.markup.tags[element][0]
        self._additions.disagree(self._unit, offset, text[mark.start : mark.end], editor, model, span and span.score)


def _review_entities(review: _Review, spans: list[Span], marks: list[Mark]) -> Iterator[Span]:
    """The entities that take nothing from the editors' names."""
    # An `rs` may be any phrase, with names inside it. It counts where the model found the very same words.
    extents = {(span.start, span.end) for span in spans}
    marks = [mark for mark in marks if local(mark.element.tag) != "rs" or (mark.start, mark.end) in extents]
    inner = {(mark.start, mark.end, mark.kind) for mark in marks}
    marks, met, listed = _outermost(marks), set(), set()
    for span, touched in _overlaps(spans, marks):
        kind = _kind(span.label)
        is_name = tags.span_element("entities", span.label) != "rs"
        if len(touched) == 1 and review.same_words(span, touched[0]) and touched[0].kind in (kind, None):
            met.add(touched[0].start)
        elif (span.start, span.end, kind) in inner:
            continue  # a place within a person's name, as the editors have it
        elif all(_encloses(review, span, mark) and not is_name for mark in touched):
            yield span  # a date may well hold an emperor's name
        else:
            met.update(mark.start for mark in touched)
            if touched[0].start not in listed:
                listed.add(touched[0].start)
                review.disagree(touched[0], span, extent=not review.same_words(span, touched[0]))
    for mark in marks:
        if mark.start not in met:
            review.disagree(mark, None)


def _encloses(review: _Review, span: Span, mark: Mark) -> bool:
    return span.start <= mark.start and mark.end <= span.end and not review.same_words(span, mark)


def _review_sections(review: _Review, spans: list[Span], marks: list[Mark]) -> Iterator[Span]:
    """The parts of the sections that lie in text that the editors left unmarked."""
    for span, touched in _overlaps(spans, _outermost(marks)):
        edges = [span.start, *(edge for mark in touched for edge in (mark.start, mark.end)), span.end]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if not touched or review.has_letters(start, end):
                if touched and start > span.start:  # the full stop after the editors' section is still theirs
                    while not review.placer.text[start].isalnum() and not review.placer.text[start].isspace():
                        start += 1
                yield _cut(review.placer, span, start, end)
        for mark in touched:
            start, end = review.placer.trim(max(span.start, mark.start), min(span.end, mark.end))
            if mark.kind != span.label.lower() and review.has_letters(start, end):
                review.disagree(mark._replace(start=start, end=end), span)
