"""The HTML report, and TEI that is made from nothing."""

from typing import Any

from tachygraph.bundle import Bundle
from tachygraph.errors import DocumentError
from tachygraph.formats import html, xml
from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer, one_line

MIXED = "TEI editions are annotated in their own files, and other inputs go into a new one: run the two kinds apart"


class HtmlWriter(Writer):
    def head(self) -> bytes:
        return (html.opening() + html.heading(self.bundle)).encode()

    def document(self, document: Document, result: Any) -> bytes:
        return html.document(self.bundle, str(document.id), document.text, result).encode()

    def failure(self, failure: Failure) -> bytes:
        return html.failure(str(failure.id), failure.message).encode()

    def tail(self) -> bytes:
        return html.closing().encode()


class TeiWriter(Writer):
    def head(self) -> bytes:
        return xml.tei_start(self.bundle.manifest.task, model=model_name(self.bundle)).encode()

    def document(self, document: Document, result: Any) -> bytes:
        if xml.is_edition(document):
            raise DocumentError(MIXED)
        return xml.tei_document(document, result).encode()

    def failure(self, failure: Failure) -> bytes:
        text = one_line(failure).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
        while "--" in text:
            text = text.replace("--", "- -")
        return f"<!-- not run: {text} -->\n".encode()

    def tail(self) -> bytes:
        return xml.tei_end().encode()


def model_name(bundle: Bundle) -> str:
    """The bundle's own name: its source may be a path on the machine that exported it."""
    return bundle.name + ("" if bundle.manifest.demo is None else " (demo model)")
