"""Spans as CoNLL, with a BIO tag for each token."""

from typing import Any

from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer, one_line
from tachygraph.tasks.tagging import outermost


class ConllWriter(Writer):
    def document(self, document: Document, result: Any) -> bytes:
        """Tokens are cut at whitespace and at the edges of spans. A token has one tag, so no two spans may overlap."""
        text, lines, at = document.whole, [f"# id = {one_line(document.id)}\n"], 0
        for span in outermost(getattr(result, str(self.spec.items))):
            lines += [f"{word}\tO\n" for word in text[at : span.start].split()]
            label = "_".join(span.label.split())
            lines += [f"{word}\t{'I' if index else 'B'}-{label}\n" for index, word in enumerate(span.text.split())]
            at = span.end
        lines += [f"{word}\tO\n" for word in text[at:].split()]
        return "".join([*lines, "\n"]).encode()

    def failure(self, failure: Failure) -> bytes:
        return f"# id = {one_line(failure.id)}\n# error = {one_line(failure.message)}\n\n".encode()
