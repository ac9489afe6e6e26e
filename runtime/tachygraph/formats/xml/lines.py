"""The printed lines of an edition, in one group for each paragraph, heading and note."""

from dataclasses import dataclass, field

from tachygraph.formats.document import Place
from tachygraph.formats.xml import vocabulary
from tachygraph.formats.xml.source import Element, local

_RULED = vocabulary.NOT_TEXT | vocabulary.BLOCKS | vocabulary.MILESTONES | vocabulary.ALTERNATIVES
_RULED |= {"note", "g", "gap", "space", "ex", "supplied"}


@dataclass(slots=True)
class LineGroup:
    """Lines that follow one another. Empty ones are left out."""

    block: Element
    kind: str
    lines: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    milestones: list[list[Element]] = field(default_factory=list)
    """Every `lb`, `pb` and `cb` between a line and the one before it."""
    pending: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)


class LineReader:
    def __init__(self, glyphs: vocabulary.Glyphs) -> None:
        self._glyphs = glyphs
        self._position = vocabulary.Position()
        self._groups: list[LineGroup] = []
        self._last: dict[str, LineGroup] = {}

    def read(self, elements: list[Element]) -> list[LineGroup]:
        for element in elements:
            self._end_line(self._walk(element, LineGroup(element, "main")))
        return self._groups

    def _walk(self, element: Element, group: LineGroup) -> LineGroup:
        """Read an element's content, and return the group that is open afterwards."""
        if text := element.text:
            group.pieces.append(text)
        for child in element:
            name = local(child.tag)
            if name in _RULED:
                group = self._rule(child, name, group)
            elif len(child):
                group = self._walk(child, group)
            elif text := child.text:
                group.pieces.append(text)
            if text := child.tail:
                group.pieces.append(text)
        return group

    def _rule(self, element: Element, name: str, group: LineGroup) -> LineGroup:
        if name == "g":
            if (text := self._glyphs.text(element)) is None:
                return self._walk(element, group)
            group.pieces.append(text)
        elif name in vocabulary.MILESTONES:
            self._end_line(group)
            group.pending.append(element)
            self._position.cross(element, name)
        elif name in vocabulary.ALTERNATIVES:
            for branch in vocabulary.branches(element, name, printed=True):
                kind = local(branch.tag)
                group = self._rule(branch, kind, group) if kind in _RULED else self._walk(branch, group)
        elif name in vocabulary.BLOCKS:
            return self._block(element, name, group)
        elif name == "note":
            self._note(element)
        elif name in ("gap", "space"):
            group.pieces.append("…" if name == "gap" else " ")
        elif name == "supplied" and element.get("reason") != "omitted":
            return self._walk(element, group)
        return group

    def _block(self, element: Element, name: str, outer: LineGroup) -> LineGroup:
        self._end_line(outer)
        is_part = self._position.enter(element, name)
        group = LineGroup(element, outer.kind)
        continued = name in ("p", "ab") and (element.get("prev") or element.get("part") in ("M", "F"))
        if continued and outer.kind in self._last:
            # A paragraph that was cut in two at a page's end: the breaks since belong to its next line.
            group = self._last[outer.kind]
            if group is not outer:
                group.pending += outer.pending
        self._end_line(self._walk(element, group))
        if is_part:
            self._position.leave()
        return LineGroup(outer.block, outer.kind)

    def _note(self, element: Element) -> None:
        margin = vocabulary.is_margin(element)
        if margin or next(element.iter("{*}lb"), None) is not None:
            position = self._position
            page, line = position.page, position.line
            self._end_line(self._walk(element, LineGroup(element, "margin" if margin else "note")))
            position.page, position.line = page, line

    def _end_line(self, group: LineGroup) -> None:
        text = " ".join("".join(group.pieces).split())
        group.pieces.clear()
        if text:
            if not group.lines:
                self._groups.append(group)
                self._last[group.kind] = group
            position = self._position
            group.lines.append(text)
            group.places.append((position.page, position.part, position.line if group.pending else None))
            group.milestones.append(group.pending)
            group.pending = []
