"""What one run adds to one file: inline tags, stand-off notes, and the list of disagreements."""

import re
from typing import NamedTuple

from tachygraph.formats.xml import tags
from tachygraph.formats.xml.editions import Unit
from tachygraph.formats.xml.markup import Markup
from tachygraph.formats.xml.placing import Stretch
from tachygraph.formats.xml.source import TEI, Element, local
from tachygraph.formats.xml.vocabulary import RESP


class Disagreement(NamedTuple):
    """A place where the editors' markup was kept against the model."""

    source_line: int
    text: str
    editor: str
    model: str
    probability: float | None

    def __str__(self) -> str:
        text = " ".join(self.text.split())
        text = text if len(text) <= 80 else f"{text[:38]} … {text[-38:]}"
        certainty = "" if self.probability is None else f" ({self.probability:.2g})"
        return f'line {self.source_line}, "{text}": the edition has {self.editor}, the model {self.model}{certainty}'


class Additions:
    def __init__(self, markup: Markup, task: str) -> None:
        self.markup, self.task = markup, task
        self.disagreements: list[Disagreement] = []
        self._spans: dict[Element, list[str]] = {}
        self._notes: dict[Element, list[str]] = {}
        self._owners: dict[Element, None] = {}
        # An editor who accepts an anchor keeps its id.
        self._anchors = max(map(int, re.findall(rf"{RESP[1:]}{task}-(\d{{1,18}})", markup.text)), default=0)

    def namespace(self, unit: Unit) -> str:
        """Return the prefix for what goes in the unit's `standOff`."""
        return _namespace(unit.owner)

    def stand_off(self, unit: Unit, stretch: Stretch, kind: str, text: str, probability: float) -> None:
        names = [f"{RESP[1:]}{self.task}-{self._anchors + step}" for step in (1, 2)]
        self._anchors += 2
        self.markup.insert(stretch.start, tags.anchor(self.task, names[0], tags.prefix(stretch.first)))
        self.markup.insert(stretch.end, tags.anchor(self.task, names[1], tags.prefix(stretch.last)))
        self._owners[unit.owner] = None
        span = tags.span(self.task, names[0], names[1], kind, text, probability, self.namespace(unit))
        self._spans.setdefault(unit.owner, []).append(span)

    def note(self, unit: Unit, notes: list[str]) -> None:
        if notes:
            self._owners[unit.owner] = None
            self._notes.setdefault(unit.owner, []).extend(notes)

    def disagree(self, unit: Unit, offset: int, text: str, editor: str, model: str, probability: float | None) -> None:
        found = Disagreement(self.markup.line(offset), text, editor, model, probability)
        self.disagreements.append(found)
        remark = tags.escape(str(found))
        self.note(unit, [tags.note(self.task, "disagreement", remark, probability, self.namespace(unit))])

    def finish(self, model: str) -> str:
        markup = self.markup
        for owner in self._owners:
            is_tei = _is_tei(owner)
            # A `TEI` that holds others has them last.
            offset = markup.tags[owner.findall("{*}text")[-1]][3] if is_tei else markup.tags[owner][2]
            spans, notes = self._spans.get(owner, []), self._notes.get(owner, [])
            newline = "\r\n" if "\r\n" in markup.text[:4096] else "\n"
            block = tags.stand_off(self.task, spans, notes, _namespace(owner), "" if is_tei else f' xmlns="{TEI}"')
            markup.insert(offset, newline.join(block))
        titles = next((each for each in markup.root.iter("{*}titleStmt") if len(each)), None)
        declared = f'"{RESP[1:]}{self.task}"' in markup.text  # by a statement that the editors have made their own
        if markup.changed and not declared and titles is not None and titles.tag.startswith(f"{{{TEI}}}"):
            markup.insert(markup.tags[titles[-1]][3], tags.statement(self.task, model, tags.prefix(titles)))
        return markup.written()


def _namespace(owner: Element) -> str:
    return tags.prefix(owner) if _is_tei(owner) else ""


def _is_tei(owner: Element) -> bool:
    return local(owner.tag) in ("TEI", "TEI.2")
