"""The format `text`, for results that have a `text` of their own."""

from typing import Any

from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer, one_line


class TextWriter(Writer):
    def document(self, document: Document, result: Any) -> bytes:
        return result.text.encode() + b"\n"

    def failure(self, failure: Failure) -> bytes:
        return f"[not run: {one_line(failure)}]\n".encode()
