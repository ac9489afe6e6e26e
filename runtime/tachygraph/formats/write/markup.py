"""A new TEI document, for input that is no edition."""

from typing import Any

from tachygraph.bundle import Bundle
from tachygraph.errors import DocumentError
from tachygraph.formats import xml
from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer, one_line

MIXED = "TEI editions are annotated in their own files, and other inputs go into a new one: run the two kinds apart"


class TeiWriter(Writer):
    def head(self) -> bytes:
        return xml.tei_start(self.spec, model=model_name(self.bundle)).encode()

    def document(self, document: Document, result: Any) -> bytes:
        if xml.is_edition(document):
            raise DocumentError(MIXED)
        return xml.tei_document(self.spec, document, result).encode()

    def failure(self, failure: Failure) -> bytes:
        text = one_line(failure).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
        while "--" in text:
            text = text.replace("--", "- -")
        return f"<!-- not run: {text} -->\n".encode()

    def tail(self) -> bytes:
        return xml.tei_end().encode()


def model_name(bundle: Bundle) -> str:
    """Return the bundle's own name, because its source may be a path on the machine that exported it."""
    return bundle.name + ("" if bundle.manifest.demo is None else " (demo model)")
