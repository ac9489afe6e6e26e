"""Write results into the user's own edition."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from tachygraph.errors import UsageError
from tachygraph.formats.document import Document
from tachygraph.formats.xml import editions, layout, tags
from tachygraph.formats.xml.additions import Additions, Disagreement
from tachygraph.formats.xml.markup import Markup, decode_exactly, encode
from tachygraph.formats.xml.source import local, parse
from tachygraph.formats.xml.vocabulary import RESP
from tachygraph.spec import TaskSpec, find_spec, resolve


class Annotated(NamedTuple):
    data: bytes
    disagreements: list[Disagreement]


class Body(NamedTuple):
    """The markup of one text in a new TEI document, and of the spans and notes in its `standOff`."""

    markup: str
    spans: Sequence[str] = ()
    notes: Sequence[str] = ()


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
