"""Map offsets in the extracted text to places in the file where a tag may go."""

from bisect import bisect_right
from typing import NamedTuple

from tachygraph.formats.xml.editions import Running
from tachygraph.formats.xml.flow import TAIL, TEXT
from tachygraph.formats.xml.markup import Markup
from tachygraph.formats.xml.source import Element, local
from tachygraph.formats.xml.vocabulary import ALTERNATIVES, BLOCKS

_ONLY_TEXT = frozenset({"am", "c", "ex", "g"})
"""TEI allows no anchor in these, so it goes beside them and the stand-off span gives the exact text."""
# A name goes around these when it covers them, and never inside one of the first kind.
_INDIVISIBLE = ALTERNATIVES | _ONLY_TEXT | {"m", "pc", "rdgGrp", "w"}
_WITHIN_NAMES = _INDIVISIBLE | {
    "abbr", "add", "corr", "damage", "del", "expan", "hi", "lem", "num", "orig", "rdg", "reg", "sic", "supplied",
    "unclear",
}  # fmt: skip
_NO_PHRASES = _INDIVISIBLE | {"back", "body", "div", "front", "lg", "list", "row", "sp", "table", "text", "titlePage"}
_SPECIAL = _WITHIN_NAMES | _NO_PHRASES


class Character(NamedTuple):
    """Where a character of the text is written."""

    start: int
    end: int
    parent: Element
    alone: bool
    """No other character shares its entity, CDATA section or element."""
    element: Element = None
    """The `gap` or `g` that it stands for."""


class Stretch(NamedTuple):
    """`parent` can hold a tag from `start` to `end`, or is None if one would cross markup."""

    start: int
    end: int
    parent: Element
    first: Element
    last: Element
    """The elements in which `start` and `end` lie."""


class Placer:
    def __init__(self, markup: Markup, running: Running) -> None:
        self._markup, self._flow, self._rewritten = markup, running.flow, running.rewritten
        self._sources = running.flow.sources or []
        self._tops = {running.element, *running.unit.elements}
        self.text, self.unit = running.rewritten.text, running.unit

    def character(self, position: int) -> Character:
        offsets = self._flow.offsets
        offset = self._rewritten.source(position)[0]
        piece = bisect_right(offsets, offset) - 1
        element, how = self._sources[piece]
        start, content, _, end = self._markup.tags[element]
        if how == TEXT:
            start, end, alone = self._markup.character(content, offset - offsets[piece])
            return Character(start, end, element, alone)
        if how == TAIL:
            start, end, alone = self._markup.character(end, offset - offsets[piece])
            return Character(start, end, element.getparent(), alone)
        return Character(start, end, element.getparent(), offsets[piece + 1] - offsets[piece] == 1, element)

    def marked(self) -> list[tuple[int, int, Element]]:
        """Return the names and sections that the editors marked themselves, in order."""
        offsets, position = self._flow.offsets, self._rewritten.position
        found = [(*self.trim(position(offsets[a]), position(offsets[b])), each) for a, b, each in self._flow.marked]
        return sorted((each for each in found if each[0] < each[1]), key=lambda each: each[0])

    def trim(self, start: int, end: int) -> tuple[int, int]:
        text = self.text
        while start < end and text[start].isspace():
            start += 1
        while start < end and text[end - 1].isspace():
            end -= 1
        return start, end

    def _neighbour(self, position: int, step: int) -> Character | None:
        while 0 <= position < len(self.text) and self.text[position].isspace():
            position += step
        return self.character(position) if 0 <= position < len(self.text) else None

    def stretch(self, start: int, end: int) -> Stretch:
        """Find where tags may go around a stretch of text. It must not start or end with whitespace."""
        first, last = self.character(start), self.character(end - 1)
        parent = first.parent
        inline = not self._flow.crosses_block(self._rewritten.source(start)[0], self._rewritten.source(end - 1)[0])
        if inline and parent is last.parent and first.alone and last.alone and local(parent.tag) not in _SPECIAL:
            return Stretch(first.start, last.end, parent, parent, parent)
        before, after = self._neighbour(start - 1, -1), self._neighbour(end, 1)
        starts = self._ways_out(first.parent, first.start, before.end if before else 0, 0)
        ends = self._ways_out(last.parent, last.end, after.start if after else len(self._markup.text), 3)
        exact = (not before or before.end <= first.start) and (not after or after.start >= last.end)
        shared = [element for element in starts if element in ends]
        if inline and exact and shared:
            parent = next((each for each in shared if local(each.tag) not in _WITHIN_NAMES), shared[-1])
            if local(parent.tag) not in _NO_PHRASES:
                return Stretch(starts[parent], ends[parent], parent, parent, parent)
        (opens_in, opening), (closes_in, closing) = self._anchor(starts, 0), self._anchor(ends, 3)
        return Stretch(opening, closing, None, opens_in, closes_in)

    def _ways_out(self, element: Element, offset: int, neighbour: int, side: int) -> dict[Element, int]:
        """Return each element in which this edge can be written without passing other text, the innermost first."""
        ways = {element: offset}
        while element not in self._tops and local(element.tag) not in BLOCKS:
            offset = self._markup.tags[element][side]
            if offset > neighbour if side else offset < neighbour:
                break
            element = element.getparent()
            ways[element] = offset
        return ways

    def _anchor(self, ways: dict[Element, int], side: int) -> tuple[Element, int]:
        """Place an anchor outside word-level markup where that is possible, and no further out."""
        inside = [way for way in ways.items() if local(way[0].tag) not in _WITHIN_NAMES]
        element, offset = inside[0] if inside else next(reversed(ways.items()))
        while local(element.tag) in _ONLY_TEXT and element not in self._tops:
            element, offset = element.getparent(), self._markup.tags[element][side]
        return element, offset
