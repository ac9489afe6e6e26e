"""Spans as TEI: inline elements where they nest, and stand-off spans where they would cross other markup."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from hashlib import blake2s
from typing import Any, NamedTuple

from tachygraph.formats.document import Document
from tachygraph.formats.offsets import Edit
from tachygraph.formats.xml import tags, vocabulary
from tachygraph.formats.xml.annotation import Additions, Annotator, Body
from tachygraph.formats.xml.editions import Running
from tachygraph.formats.xml.placing import Placer
from tachygraph.formats.xml.source import Element, local
from tachygraph.formats.xml.vocabulary import RESP
from tachygraph.tasks.tagging import Span, outer_first


class Mark(NamedTuple):
    """A name or section that the editors marked."""

    start: int
    end: int
    kind: str | None
    """What the editors say that it is. None agrees with any label."""
    element: Element


class Review:
    """Compares one text's spans with the editors' marks, and records where they disagree."""

    def __init__(self, additions: Additions, placer: Placer) -> None:
        self._additions, self.placer = additions, placer

    def has_letters(self, start: int, end: int) -> bool:
        return any(self.placer.text[at].isalnum() for at in range(start, end))

    def same_words(self, span: Span, mark: Mark) -> bool:
        edges = sorted((span.start, mark.start)), sorted((span.end, mark.end))
        return not any(self.has_letters(*edge) for edge in edges)

    def disagree(self, mark: Mark, span: Span | None, *, extent: bool = False) -> None:
        text, unit, element = self.placer.text, self.placer.unit, mark.element
        name = local(element.tag)
        editor = f"{name} {mark.kind}" if name in ("seg", "rs", "name") and mark.kind else name
        model = "nothing" if span is None else span.label
        if span is not None and extent:
            model += f' on "{" ".join(text[span.start : span.end].split())[:80]}"'
        offset = self._additions.markup.tags[element][0]
        self._additions.disagree(unit, offset, text[mark.start : mark.end], editor, model, span and span.score)


class SpanAnnotator(Annotator):
    @abstractmethod
    def element(self, label: str) -> str:
        """Return the name of the element for a label."""

    @abstractmethod
    def marks(self, placer: Placer) -> Iterator[Mark]:
        """Yield what the editors have marked in one text."""

    @abstractmethod
    def review(self, review: Review, spans: list[Span], marks: list[Mark]) -> Iterator[Span]:
        """Yield the spans that may be written beside the editors' marks."""

    def body(self, document: Document, result: Any) -> Body:
        task, text, found = self.spec.name, document.whole, getattr(result, str(self.spec.items))
        aside: list[str] = []
        edits: list[Edit] = []
        closings: list[Edit] = []
        anchors: list[Edit] = []
        for start, end, label, _, score in outer_first(found):
            while closings and closings[-1][0] <= start:
                edits.append(closings.pop())
            if closings and closings[-1][0] < end:
                # The writer keeps no count across documents, so an anchor is named after its document.
                origin = repr((document.id, document.path, document.line)).encode(errors="backslashreplace")
                name = f"{RESP[1:]}{task}-d{blake2s(origin, digest_size=8).hexdigest()}-{len(aside)}"
                anchors += (start, start, tags.anchor(task, f"{name}a")), (end, end, tags.anchor(task, f"{name}b"))
                aside.append(tags.span(task, f"{name}a", f"{name}b", label, text[start:end], score))
            else:
                name = self.element(label)
                edits.append((start, start, f'<{name} type="{tags.label(label)}"{tags.credit(task, score)}>'))
                closings.append((end, end, f"</{name}>"))
        edits += reversed(closings)
        return Body(tags.block(text, sorted(edits + anchors, key=lambda edit: edit[0]) if anchors else edits), aside)

    def annotate(self, additions: Additions, texts: Sequence[tuple[Running, Any]]) -> None:
        for running, result in texts:
            if result is not None:
                self._write(additions, Placer(additions.markup, running), getattr(result, str(self.spec.items)))

    def _write(self, additions: Additions, placer: Placer, found: Sequence[Span]) -> None:
        task, unit = additions.task, placer.unit
        trimmed = (clip(placer, span, span.start, span.end) for span in found)
        spans = outer_first(span for span in trimmed if span.start < span.end)
        if marks := list(self.marks(placer)):
            spans = list(self.review(Review(additions, placer), spans, marks))
        placed = [(placer.stretch(span.start, span.end), span) for span in spans]
        open_until: list[int] = []
        for stretch, span in sorted(placed, key=lambda each: (each[0].start, -each[0].end)):
            while open_until and open_until[-1] <= stretch.start:
                open_until.pop()
            if stretch.parent is None or (open_until and open_until[-1] < stretch.end):
                additions.stand_off(unit, stretch, span.label, placer.text[span.start : span.end], span.score)
                continue
            open_until.append(stretch.end)
            name, kind = self.element(span.label), f' type="{tags.label(span.label)}"'
            if unit.dialect == "cei" and span.label.lower() in vocabulary.SECTIONS:
                name, kind = span.label.lower(), ""
            name = tags.prefix(stretch.parent) + name
            additions.markup.wrap(
                stretch.start, stretch.end, f"<{name}{kind}{tags.credit(task, span.score)}>", f"</{name}>"
            )


def clip(placer: Placer, span: Span, start: int, end: int) -> Span:
    """Return the span with new edges, and without whitespace at them."""
    start, end = placer.trim(start, end)
    return Span(start, end, span.label, span.text, span.score)


def overlaps(spans: list[Span], marks: list[Mark]) -> Iterator[tuple[Span, list[Mark]]]:
    """Pair each span with the marks that it touches. Both lists are in order, and no two marks overlap."""
    first = 0
    for span in spans:
        while first < len(marks) and marks[first].end <= span.start:
            first += 1
        last = first
        while last < len(marks) and marks[last].start < span.end:
            last += 1
        yield span, marks[first:last]
