"""A new TEI document for input that was not TEI: a corpus with one `TEI` for each text, written as results come."""

from collections.abc import Iterable
from typing import Any

from tachygraph.formats.document import Document
from tachygraph.formats.xml import tags
from tachygraph.formats.xml.annotation import annotator
from tachygraph.formats.xml.source import TEI
from tachygraph.spec import TaskSpec

Edit = tuple[int, int, str]
"""Markup to write in place of a stretch of the text, which is usually empty."""


def tei_start(spec: TaskSpec, *, model: str) -> str:
    annotator(spec)  # A task that has none is refused before anything is written.
    header = _header("Texts annotated by tachygraph", tags.statement(spec.name, model), "Listed with each text.")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<teiCorpus xmlns="{TEI}">\n{header}\n'


def tei_end() -> str:
    return "</teiCorpus>\n"


def tei_document(spec: TaskSpec, document: Document, result: Any) -> str:
    body, spans, notes = annotator(spec).body(document, result)
    place = f"{document.path}, line {document.line}" if document.line else document.path
    header = _header(str(document.id), "", place if document.path and place else "Given as text.")
    aside = "\n".join(tags.stand_off(spec.name, spans, notes)) if spans or notes else ""
    return f"<TEI>{header}\n<text><body>{body}</body></text>{aside}</TEI>\n"


def _header(title: str, statement: str, source: str) -> str:
    return (
        f"<teiHeader><fileDesc><titleStmt><title>{tags.escape(title)}</title>{statement}</titleStmt><publicationStmt>"
        f"<p>Unpublished.</p></publicationStmt><sourceDesc><p>{tags.escape(source)}</p></sourceDesc></fileDesc>"
        "</teiHeader>"
    )


def block(text: str, edits: Iterable[Edit]) -> str:
    """Return an `ab` element that holds the text with these edits, which are in order."""
    escape = tags.content if tags.needs_escapes(text) else str
    parts: list[str] = []
    done = 0
    for start, end, markup in edits:
        parts += escape(text[done:start]), markup
        done = end
    return f'<ab xml:space="preserve">{"".join(parts)}{escape(text[done:])}</ab>'
