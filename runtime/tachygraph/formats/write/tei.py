"""A new TEI document, for input that is no edition: a corpus with one `TEI` for each text, written as results come."""

from typing import Any

from tachygraph.bundle import Bundle
from tachygraph.errors import DocumentError
from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer, one_line
from tachygraph.formats.xml import is_edition, tags
from tachygraph.formats.xml.annotation import annotator
from tachygraph.formats.xml.source import TEI

MIXED = "TEI editions are annotated in their own files, and other inputs go into a new one: run the two kinds apart"


class TeiWriter(Writer):
    def head(self) -> bytes:
        statement = tags.statement(self.spec.name, model_name(self.bundle))
        header = _header("Texts annotated by tachygraph", statement, "Listed with each text.")
        return f'<?xml version="1.0" encoding="UTF-8"?>\n<teiCorpus xmlns="{TEI}">\n{header}\n'.encode()

    def document(self, document: Document, result: Any) -> bytes:
        if is_edition(document):
            raise DocumentError(MIXED)
        body, spans, notes = annotator(self.spec).body(document, result)
        place = f"{document.path}, line {document.line}" if document.path and document.line else document.path
        header = _header(str(document.id), "", place or "Given as text.")
        aside = "\n".join(tags.stand_off(self.spec.name, spans, notes)) if spans or notes else ""
        return f"<TEI>{header}\n<text><body>{body}</body></text>{aside}</TEI>\n".encode()

    def failure(self, failure: Failure) -> bytes:
        text = one_line(failure).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
        while "--" in text:
            text = text.replace("--", "- -")
        return f"<!-- not run: {text} -->\n".encode()

    def tail(self) -> bytes:
        return b"</teiCorpus>\n"


def model_name(bundle: Bundle) -> str:
    """Return the bundle's own name, because its source may be a path on the machine that exported it."""
    return bundle.name + ("" if bundle.manifest.demo is None else " (demo model)")


def _header(title: str, statement: str, source: str) -> str:
    return (
        f"<teiHeader><fileDesc><titleStmt><title>{tags.escape(title)}</title>{statement}</titleStmt><publicationStmt>"
        f"<p>Unpublished.</p></publicationStmt><sourceDesc><p>{tags.escape(source)}</p></sourceDesc></fileDesc>"
        "</teiHeader>"
    )
