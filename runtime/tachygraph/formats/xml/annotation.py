"""Write results into the user's own edition."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from tachygraph.errors import UsageError
from tachygraph.formats.document import Document
from tachygraph.formats.xml import editions, layout, tags
from tachygraph.formats.xml.editions import Unit
from tachygraph.formats.xml.markup import Markup, decode_exactly, encode
from tachygraph.formats.xml.placing import Stretch
from tachygraph.formats.xml.source import TEI, Element, local, parse
from tachygraph.formats.xml.vocabulary import RESP
from tachygraph.spec import TaskSpec, find_spec, resolve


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


class Annotated(NamedTuple):
    data: bytes
    disagreements: list[Disagreement]


class Body(NamedTuple):
    """The markup of one text in a new TEI document, and of the spans and notes in its `standOff`."""

    markup: str
    spans: Sequence[str] = ()
    notes: Sequence[str] = ()


class _StandOff(NamedTuple):
    unit: Unit
    spans: list[str]
    notes: list[str]


class Additions:
    """What one run adds to one file: inline tags, stand-off notes, and the list of disagreements."""

    def __init__(self, markup: Markup, task: str) -> None:
        self.markup, self.task = markup, task
        self.disagreements: list[Disagreement] = []
        self._aside: dict[Element, _StandOff] = {}
        # An editor who accepts an anchor keeps its id.
        self._anchors = max(map(int, re.findall(rf"{RESP[1:]}{task}-(\d{{1,18}})", markup.text)), default=0)

    def stand_off(self, unit: Unit, stretch: Stretch, kind: str, text: str, probability: float) -> None:
        names = [f"{RESP[1:]}{self.task}-{self._anchors + step}" for step in (1, 2)]
        self._anchors += 2
        self.markup.insert(stretch.start, tags.anchor(self.task, names[0], tags.prefix(stretch.first)))
        self.markup.insert(stretch.end, tags.anchor(self.task, names[1], tags.prefix(stretch.last)))
        self._beside(unit).spans.append(tags.span(self.task, names[0], names[1], kind, text, probability, unit.prefix))

    def note(self, unit: Unit, kind: str, markup: str, probability: float | None) -> None:
        self._beside(unit).notes.append(tags.note(self.task, kind, markup, probability, unit.prefix))

    def disagree(self, unit: Unit, offset: int, text: str, editor: str, model: str, probability: float | None) -> None:
        found = Disagreement(self.markup.line(offset), text, editor, model, probability)
        self.disagreements.append(found)
        self.note(unit, "disagreement", tags.escape(str(found)), probability)

    def finish(self, model: str) -> str:
        markup = self.markup
        newline = "\r\n" if "\r\n" in markup.text[:4096] else "\n"
        for owner, (unit, spans, notes) in self._aside.items():
            # A `TEI` that holds others has them last.
            offset = markup.tags[owner.findall("{*}text")[-1]][3] if unit.is_tei else markup.tags[owner][2]
            block = tags.stand_off(self.task, spans, notes, unit.prefix, "" if unit.is_tei else f' xmlns="{TEI}"')
            markup.insert(offset, newline.join(block))
        titles = next((each for each in markup.root.iter("{*}titleStmt") if len(each)), None)
        # The editors may have made our statement of responsibility their own.
        declared = f'"{RESP[1:]}{self.task}"' in markup.text
        if markup.changed and not declared and titles is not None and titles.tag.startswith(f"{{{TEI}}}"):
            markup.insert(markup.tags[titles[-1]][3], tags.statement(self.task, model, tags.prefix(titles)))
        return markup.written()

    def _beside(self, unit: Unit) -> _StandOff:
        return self._aside.setdefault(unit.owner, _StandOff(unit, [], []))


class Annotator(ABC):
    """The markup that one task adds to TEI."""

    marked: ClassVar[frozenset[str]] = frozenset()
    """The elements in which editors have already recorded what the task looks for."""

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec

    @abstractmethod
    def body(self, document: Document, result: Any) -> Body:
        """Return the markup of a text that comes from no edition."""

    @abstractmethod
    def annotate(self, additions: Additions, texts: Sequence[tuple[Any, Any]]) -> None:
        """Add results to an edition.

        Each of `texts` is what `editions.running` or `editions.line_groups` gave, with its result or None.
        """


def annotator(spec: TaskSpec) -> Annotator:
    """Return a task's annotator. Raise UsageError if TEI can't hold its results."""
    if spec.tei is None:
        raise UsageError(f"the results of {spec.name} can't be written as TEI")
    return resolve(spec.tei)(spec)


def annotate(
    data: bytes, task: str | TaskSpec, results: Sequence[Any], *, model: str, encoding: str | None = None
) -> Annotated:
    """Write results into an edition. What an earlier run of this task added is replaced, and every other byte stays.

    Args:
        data: The edition's bytes.
        task: The name or record of the task.
        results: One result for each document that `read` gives, or None where it failed.
        model: The name under which the header credits the model.
        encoding: The encoding of a file that declares none.
    """
    spec = find_spec(task)
    own = annotator(spec)
    text, codec = decode_exactly(data, encoding)
    if RESP + spec.name in text:
        parse(text, tree=False)
        text = tags.remove(text, spec.name)
    markup = Markup(text)
    if local(markup.root.tag) in layout.READERS:
        raise UsageError("PAGE and ALTO files can't hold TEI markup: write a new TEI document for them")
    root, rules, additions = markup.root, spec.xml, Additions(markup, spec.name)
    found = list(editions.line_groups(root, rules) if rules.by_line else editions.running(root, rules, own.marked))
    if len(found) != len(results):
        raise UsageError(f"the file has {len(found)} documents, and there are {len(results)} results: has it changed?")
    own.annotate(additions, list(zip(found, results, strict=True)))
    disagreements = sorted(additions.disagreements, key=lambda each: each.source_line)
    return Annotated(encode(additions.finish(model), codec), disagreements)
