"""A new TEI document for input that was not TEI: a corpus with one `TEI` for each text, written as results come."""

from collections.abc import Iterator, Sequence
from hashlib import blake2s

from tachygraph.formats.document import Document, Origin
from tachygraph.formats.xml import restorations, tags
from tachygraph.formats.xml.source import TEI
from tachygraph.formats.xml.vocabulary import RESP
from tachygraph.lines import split_lines
from tachygraph.results import Entities, Linebreaks, Restoration, Result, Sections, Span

Edit = tuple[int, int, str]
"""Markup to write in place of a stretch of the text, which is usually empty."""


def tei_start(task: str, *, model: str) -> str:
    tags.check_task(task)
    header = _header("Texts annotated by tachygraph", tags.statement(task, model), "Listed with each text.")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<teiCorpus xmlns="{TEI}">\n{header}\n'


def tei_end() -> str:
    return "</teiCorpus>\n"


def tei_document(document: Document, result: Result) -> str:
    spans: list[str] = []
    notes: list[str] = []
    if isinstance(result, Linebreaks):
        task, body = "linebreaks", _lines(document, result)
    else:
        text = document.whole
        if isinstance(result, Restoration):
            task, edits, notes = "restore", list(_gaps(text, result)), restorations.notes(result)
        elif isinstance(result, Entities | Sections):
            task = "entities" if isinstance(result, Entities) else "sections"
            found = result.entities if isinstance(result, Entities) else result.sections
            edits = _spans(task, document, text, found, spans)
        else:
            raise tags.no_tei("embed")
        body = f'<ab xml:space="preserve">{_apply(text, edits)}</ab>'
    place = f"{document.path}, line {document.line}" if document.line else document.path
    header = _header(str(document.id), "", place if document.path and place else "Given as text.")
    aside = "\n".join(tags.stand_off(task, spans, notes)) if spans or notes else ""
    return f"<TEI>{header}\n<text><body>{body}</body></text>{aside}</TEI>\n"


def _header(title: str, statement: str, source: str) -> str:
    return (
        f"<teiHeader><fileDesc><titleStmt><title>{tags.escape(title)}</title>{statement}</titleStmt><publicationStmt>"
        f"<p>Unpublished.</p></publicationStmt><sourceDesc><p>{tags.escape(source)}</p></sourceDesc></fileDesc>"
        "</teiHeader>"
    )


def _apply(text: str, edits: list[Edit]) -> str:
    escape = tags.content if tags.needs_escapes(text) else str
    parts: list[str] = []
    done = 0
    for start, end, markup in edits:
        parts += escape(text[done:start]), markup
        done = end
    return "".join(parts) + escape(text[done:])


def _spans(task: str, document: Document, text: str, found: Sequence[Span], aside: list[str]) -> list[Edit]:
    """Spans that cross others go to `aside`."""
    edits: list[Edit] = []
    closings: list[Edit] = []
    anchors: list[Edit] = []
    for start, end, label, _, score in sorted(found, key=lambda span: (span.start, -span.end)):
        while closings and closings[-1][0] <= start:
            edits.append(closings.pop())
        if closings and closings[-1][0] < end:
            # The writer keeps no count across documents, so an anchor is named after its document.
            origin = repr((document.id, document.path, document.line)).encode(errors="backslashreplace")
            name = f"{RESP[1:]}{task}-d{blake2s(origin, digest_size=8).hexdigest()}-{len(aside)}"
            anchors += (start, start, tags.anchor(task, f"{name}a")), (end, end, tags.anchor(task, f"{name}b"))
            aside.append(tags.span(task, f"{name}a", f"{name}b", label, text[start:end], score))
        else:
            name = tags.span_element(task, label)
            edits.append((start, start, f'<{name} type="{tags.label(label)}"{tags.credit(task, score)}>'))
            closings.append((end, end, f"</{name}>"))
    edits += reversed(closings)
    return sorted(edits + anchors, key=lambda edit: edit[0]) if anchors else edits


def _gaps(text: str, result: Restoration) -> Iterator[Edit]:
    for start, end, letters, fills in restorations.losses(text, result):
        size = f'quantity="{letters}"' if letters else 'extent="unknown"'
        before, after = tags.readings(fills) if fills else ("", "")
        yield start, end, f'{before}<gap reason="lost" {size} unit="character"/>{after}'


def _lines(document: Document, result: Linebreaks) -> str:
    joined = {each.line: each.probability for each in result.breaks if each.nonbreaking}
    places = (document.origin or Origin([], [])).places
    parts, page, is_open = [], None, False
    for number, line in enumerate(split_lines(document.text)):
        if isinstance(document.text, str) and not line.strip():  # which ends a paragraph
            parts.append("</p>" * is_open)
            is_open = False
            continue
        ours = f' break="no"{tags.credit("linebreaks", joined[number])}' if number in joined else ""
        parts.append("<p>" if not is_open else "" if ours else "\n")
        is_open = True
        if places and places[number][0] != page:
            page = places[number][0]
            parts.append(f'<pb n="{tags.escape(page or "")}"{ours}/>')
        parts.append(f'<lb n="{number + 1}"{ours}/>{tags.content(line.strip())}')
    return "".join(parts) + "</p>" * is_open or "<p/>"
