"""The printed lines of an edition, for `linebreaks`: one stream for each paragraph, heading and note."""

from dataclasses import dataclass, field

from tachygraph.formats.document import Place
from tachygraph.formats.xml import vocabulary
from tachygraph.formats.xml.source import Element, local

_RULED = vocabulary.NOT_TEXT | vocabulary.BLOCKS | vocabulary.MILESTONES | vocabulary.ALTERNATIVES
_RULED |= {"note", "g", "gap", "space", "ex", "supplied"}


@dataclass(slots=True)
class Stream:
    """Lines that follow one another. Empty ones are left out."""

    block: Element
    kind: str
    lines: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    milestones: list[list[Element]] = field(default_factory=list)
    """Every `lb`, `pb` and `cb` between a line and the one before it."""
    pending: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)


class Lines:
    def __init__(self, glyphs: vocabulary.Glyphs) -> None:
        self._glyphs = glyphs
        self._position = vocabulary.Position()
        self._streams: list[Stream] = []
        self._last: dict[str, Stream] = {}

    def read(self, elements: list[Element]) -> list[Stream]:
        for element in elements:
            self._end_line(self._walk(element, Stream(element, "main")))
        return self._streams

    def _walk(self, element: Element, stream: Stream) -> Stream:
        """Returns the stream that is open afterwards."""
        if text := element.text:
            stream.pieces.append(text)
        for child in element:
            name = local(child.tag)
            if name in _RULED:
                stream = self._rule(child, name, stream)
            elif len(child):
                stream = self._walk(child, stream)
            elif text := child.text:
                stream.pieces.append(text)
            if text := child.tail:
                stream.pieces.append(text)
        return stream

    def _rule(self, element: Element, name: str, stream: Stream) -> Stream:
        if name == "g":
            if (text := self._glyphs.text(element)) is None:
                return self._walk(element, stream)
            stream.pieces.append(text)
        elif name in vocabulary.MILESTONES:
            self._end_line(stream)
            stream.pending.append(element)
            self._position.cross(element, name)
        elif name in vocabulary.ALTERNATIVES:
            for branch in vocabulary.branches(element, name, printed=True):
                kind = local(branch.tag)
                stream = self._rule(branch, kind, stream) if kind in _RULED else self._walk(branch, stream)
        elif name in vocabulary.BLOCKS:
            return self._block(element, name, stream)
        elif name == "note":
            self._note(element)
        elif name in ("gap", "space"):
            stream.pieces.append("…" if name == "gap" else " ")
        elif name == "supplied" and element.get("reason") != "omitted":
            return self._walk(element, stream)
        return stream

    def _block(self, element: Element, name: str, outer: Stream) -> Stream:
        self._end_line(outer)
        is_part = self._position.enter(element, name)
        stream = Stream(element, outer.kind)
        continued = name in ("p", "ab") and (element.get("prev") or element.get("part") in ("M", "F"))
        if continued and outer.kind in self._last:
            # A paragraph that was cut in two at a page's end: the breaks since belong to its next line.
            stream = self._last[outer.kind]
            if stream is not outer:
                stream.pending += outer.pending
        self._end_line(self._walk(element, stream))
        if is_part:
            self._position.leave()
        return Stream(outer.block, outer.kind)

    def _note(self, element: Element) -> None:
        margin = vocabulary.is_margin(element)
        if margin or next(element.iter("{*}lb"), None) is not None:
            position = self._position
            page, line = position.page, position.line
            self._end_line(self._walk(element, Stream(element, "margin" if margin else "note")))
            position.page, position.line = page, line

    def _end_line(self, stream: Stream) -> None:
        text = " ".join("".join(stream.pieces).split())
        stream.pieces.clear()
        if text:
            if not stream.lines:
                self._streams.append(stream)
                self._last[stream.kind] = stream
            position = self._position
            stream.lines.append(text)
            stream.places.append((position.page, position.part, position.line if stream.pending else None))
            stream.milestones.append(stream.pending)
            stream.pending = []
