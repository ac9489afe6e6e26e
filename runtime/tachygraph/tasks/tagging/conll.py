"""Spans as CoNLL, with a BIO tag for each token."""

from typing import Any

from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer, one_line
from tachygraph.tasks.tagging import Span


class ConllWriter(Writer):
    def document(self, document: Document, result: Any) -> bytes:
        """Tokens are cut at whitespace and at the edges of spans."""
        text, lines, at = document.whole, [f"# id = {one_line(document.id)}\n"], 0
        for span in _apart(getattr(result, str(self.spec.items))):
            lines += [f"{word}\tO\n" for word in text[at : span.start].split()]
            label = "_".join(span.label.split())
            lines += [f"{word}\t{'I' if index else 'B'}-{label}\n" for index, word in enumerate(span.text.split())]
            at = span.end
        lines += [f"{word}\tO\n" for word in text[at:].split()]
        return "".join([*lines, "\n"]).encode()

    def failure(self, failure: Failure) -> bytes:
        return f"# id = {one_line(failure.id)}\n# error = {one_line(failure.message)}\n\n".encode()


def _apart(spans: tuple[Span, ...]) -> list[Span]:
    """Drop overlapping spans, since a token has one tag. The one that starts first stays, or on a tie the longer."""
    kept: list[Span] = []
    for span in spans:
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
        elif span.start == kept[-1].start and span.end > kept[-1].end:
            kept[-1] = span
    return kept
