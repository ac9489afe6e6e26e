"""Results, written into the user's own file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tachygraph.errors import UsageError
from tachygraph.formats.xml import breaks, editions, layout, restorations, spans, tags
from tachygraph.formats.xml.additions import Additions, Disagreement
from tachygraph.formats.xml.markup import Markup, decode_exactly, encode
from tachygraph.formats.xml.placing import Placer
from tachygraph.formats.xml.source import local, parse
from tachygraph.formats.xml.vocabulary import RESP
from tachygraph.results import Entities, Restoration, Result, Sections


class Annotated(NamedTuple):
    data: bytes
    disagreements: list[Disagreement]


def annotate(
    data: bytes, task: str, results: Sequence[Result | None], *, model: str, encoding: str | None = None
) -> Annotated:
    """`results` has one entry for each document that `read` gives, None where it failed.

    What an earlier run of this task added is replaced. All else stays, byte for byte.
    """
    tags.check_task(task)
    text, codec = decode_exactly(data, encoding)
    if RESP + task in text:
        parse(text, tree=False)
        text = tags.remove(text, task)
    markup = Markup(text)
    if local(markup.root.tag) in layout.READERS:
        raise UsageError("PAGE and ALTO files can't hold TEI markup: write a new TEI document for them")
    additions = Additions(markup, task)
    found: list[Any] = list(
        editions.streams(markup.root) if task == "linebreaks" else editions.running(markup.root, task, trace=True)
    )
    if len(found) != len(results):
        raise UsageError(f"the file has {len(found)} documents, and there are {len(results)} results: has it changed?")
    if task == "linebreaks":
        breaks.write(additions, markup.root, found, results)
    else:
        for running, result in zip(found, results, strict=True):
            placer = Placer(markup, running)
            if isinstance(result, Restoration):
                restorations.write(additions, running.unit, placer, result, main=running.kind == "main")
            elif isinstance(result, Entities | Sections):
                own = result.entities if isinstance(result, Entities) else result.sections
                spans.write(additions, running.unit, placer, own)
    disagreements = sorted(additions.disagreements, key=lambda each: each.source_line)
    return Annotated(encode(additions.finish(model), codec), disagreements)
