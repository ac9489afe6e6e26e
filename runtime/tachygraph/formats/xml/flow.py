"""Extract the running text of an edition."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, islice

from tachygraph.errors import DocumentError
from tachygraph.formats.document import Origin, Place
from tachygraph.formats.offsets import Edit, Rewritten
from tachygraph.formats.xml import vocabulary
from tachygraph.formats.xml.budget import MAX_CHARACTERS
from tachygraph.formats.xml.source import Element, local
from tachygraph.spec import XmlInput, resolve

TEXT, TAIL, WHOLE = range(3)
"""How an element gives a piece of text: before its first child, after its end, or in place of all of it."""

# XML can't hold these characters, so they can stand for markup among the whitespace.
_JOIN, _BLOCK = "\1", "\2"
_EPIDOC_SPACE = re.compile(r"[\s\1\2]{2,}|[\1\2]")
_TEI_SPACE = re.compile(r"[ \t\r\n\1\2]{2,}|[\t\r\n\1\2]")

Rule = Callable[["Flow", Element, str], None]


class Flow:
    """Reads elements into one text.

    For annotation, `marked` names the elements in which editors record what the task looks for. If it is given,
    `sources` also says which element gave each piece of the text.
    """

    def __init__(
        self, task: XmlInput, glyphs: vocabulary.Glyphs, *, epidoc: bool, marked: frozenset[str] | None
    ) -> None:
        self.pieces: list[str] = []
        self.sources: list[tuple[Element, int]] | None = None if marked is None else []
        self.offsets: list[int] = []
        """Where each piece starts, before whitespace is collapsed."""
        self.marked: list[tuple[int, int, Element]] = []
        """The range of pieces that each of the `marked` elements holds."""
        self._raw, self._lost = "", 0
        self.margins: list[tuple[Element, Place]] = []
        self.position = vocabulary.Position()
        self._glyphs, self._epidoc = glyphs, epidoc
        self._gap_text = resolve(task.gap_text) if task.gap_text else None
        self._strict = epidoc and task.regularised
        self._rules = _rules(task, epidoc) | dict.fromkeys(marked or (), Flow._marked)
        self._starts: list[int] = []
        self._places: list[Place] = []
        self._ranges: dict[str, list[int]] = {"supplied": [], "del": []}
        self._open: set[str] = set()

    def read(self, elements: list[Element]) -> tuple[Rewritten, Origin]:
        self._cite()
        for element in elements:
            self._add(_BLOCK, element)
            self._walk(element)
            self._add(_BLOCK, element)
        self.offsets = offsets = [0, *accumulate(map(len, self.pieces))]
        self._raw = raw = "".join(self.pieces)
        text = Rewritten(raw, self._spaces(raw))
        starts, supplied, deleted = (
            [text.position(offsets[index]) for index in indices] for indices in (self._starts, *self._ranges.values())
        )
        return text, Origin(starts, self._places, supplied, deleted)

    def crosses_block(self, start: int, end: int) -> bool:
        """Say whether a paragraph or the like starts or ends between two of `offsets`."""
        return self._raw.find(_BLOCK, start, end) >= 0

    def _spaces(self, raw: str) -> Iterator[Edit]:
        runs = (_EPIDOC_SPACE if self._epidoc else _TEI_SPACE).finditer(raw)
        for run in islice(runs, MAX_CHARACTERS // 2):  # Remembering more would take gigabytes, only to be refused.
            start, end = run.span()
            space = run[0]
            if not start or end == len(raw) or _JOIN in space:
                yield start, end, ""
            elif not self._epidoc:
                yield start, end, "\n" if _BLOCK in space else " "
            else:
                yield start, end, "\n" if "\n" in space else space.replace(_BLOCK, "")[:1] or "\n"
        if next(runs, None):
            raise DocumentError(f"the text is past the limit of {MAX_CHARACTERS:,} characters for one file: divide it")

    def _walk(self, element: Element) -> None:
        pieces, sources, rules = self.pieces, self.sources, self._rules
        if text := element.text:
            pieces.append(text)
            if sources is not None:
                sources.append((element, TEXT))
        for child in element:
            name = local(child.tag)
            if name in rules:
                rules[name](self, child, name)
            elif len(child):
                self._walk(child)
            elif text := child.text:
                pieces.append(text)
                if sources is not None:
                    sources.append((child, TEXT))
            if text := child.tail:
                pieces.append(text)
                if sources is not None:
                    sources.append((child, TAIL))

    def _add(self, text: str, element: Element) -> None:
        self.pieces.append(text)
        if self.sources is not None:
            self.sources.append((element, WHOLE))

    def _cite(self) -> None:
        position = self.position
        self._starts.append(len(self.pieces))
        self._places.append((position.page, position.part, position.line))

    def _skip(self, element: Element, name: str) -> None:
        pass

    def _skip_letters(self, element: Element, name: str) -> None:
        for milestone in element.iter("{*}lb"):
            self._milestone(milestone, "lb")

    def _note(self, element: Element, name: str) -> None:
        if vocabulary.is_margin(element) and not self._epidoc:
            self.margins.append((element, self._places[-1]))

    def _milestone(self, element: Element, name: str) -> None:
        if vocabulary.stated(element) == "no":
            self._add(_JOIN, element)
        elif name == "lb" or not self._epidoc:
            self._add("\n", element)
        self.position.cross(element, name)
        self._cite()

    def _block(self, element: Element, name: str) -> None:
        self._add(_BLOCK, element)
        if is_part := self.position.enter(element, name):
            self._cite()
        self._walk(element)
        self._add(_BLOCK, element)
        if is_part:
            self.position.leave()
            self._cite()

    def _alternatives(self, element: Element, name: str) -> None:
        cited = len(self._starts)
        for branch in vocabulary.branches(element, name, strict=self._strict):
            kind = local(branch.tag)
            if kind in vocabulary.MILESTONES or kind in vocabulary.ALTERNATIVES or kind in ("supplied", "gap"):
                self._rules[kind](self, branch, kind)
            else:
                self._walk(branch)
        if self._epidoc and name != "app" and cited == len(self._starts):
            # Older files have the line break only on the side that is not read.
            for milestone in element.iter("{*}lb"):
                self.position.cross(milestone, "lb")
                self._cite()

    def _flagged(self, element: Element, name: str) -> None:
        if name in self._open:
            return self._walk(element)
        self._open.add(name)
        start = len(self.pieces)
        self._walk(element)
        if "".join(self.pieces[start:]).strip(" \t\n\1\2"):
            self._ranges[name] += start, len(self.pieces)
        self._open.remove(name)

    def _marked(self, element: Element, name: str) -> None:
        start = len(self.pieces)
        self._walk(element)
        if not vocabulary.is_ours(element):
            self.marked.append((start, len(self.pieces), element))

    def _gap(self, element: Element, name: str) -> None:
        if self._gap_text is None:
            return self._add("…", element)
        self._add(text := self._gap_text(element), element)
        self._lost += len(text)
        if self._lost > MAX_CHARACTERS:  # A few bytes can stand for hundreds of markers.
            raise DocumentError(f"the gaps give more than the limit of {MAX_CHARACTERS:,} characters of markers")

    def _space(self, element: Element, name: str) -> None:
        self._add(" ", element)

    def _glyph(self, element: Element, name: str) -> None:
        if (text := self._glyphs.text(element)) is None:
            self._walk(element)
        else:
            self._add(text, element)


def _rules(task: XmlInput, epidoc: bool) -> dict[str, Rule]:
    rules = dict(_COMMON)
    if epidoc or not task.headings:
        rules["head"] = Flow._skip
    if not epidoc:
        rules["g"], rules["am"] = Flow._glyph, Flow._skip
    elif task.regularised:
        rules["orig"] = rules["sic"] = Flow._skip_letters
    return rules


_COMMON: dict[str, Rule] = {
    **dict.fromkeys(vocabulary.NOT_TEXT, Flow._skip),
    **dict.fromkeys(vocabulary.BLOCKS, Flow._block),
    **dict.fromkeys(vocabulary.MILESTONES, Flow._milestone),
    **dict.fromkeys(vocabulary.ALTERNATIVES, Flow._alternatives),
    "note": Flow._note,
    "surplus": Flow._skip_letters,
    "supplied": Flow._flagged,
    "del": Flow._flagged,
    "gap": Flow._gap,
    "space": Flow._space,
}
