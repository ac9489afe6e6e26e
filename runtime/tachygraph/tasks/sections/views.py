"""Sections in their labels' colours, on a terminal and in HTML."""

from collections.abc import Iterable

from rich.text import Text

from tachygraph.formats import html
from tachygraph.formats.display import count, harmless, percent
from tachygraph.formats.document import Document
from tachygraph.formats.html import escape, passage
from tachygraph.formats.write.terminal import FAINT
from tachygraph.tasks.sections import Sections
from tachygraph.tasks.tagging import Span
from tachygraph.tasks.tagging.views import SpanHtml, SpanTerminal, hues


class Terminal(SpanTerminal):
    def draw(self, document: Document, result: Sections) -> tuple[str, Iterable[Text]]:
        return count(len(result.sections), "section", "sections"), map(self._section, result.sections)

    def _section(self, span: Span) -> Text:
        label = (f" {harmless(span.label)} ", self.styles.get(span.label, "reverse"))
        return Text.assemble(label, (f" {percent(span.score)}\n", FAINT), harmless(span.text))


class Html(SpanHtml):
    def draw(self, document: Document, result: Sections) -> tuple[str, str]:
        colours = hues(self.bundle.manifest.labels)
        blocks = (
            f'<div class="section" style="--h:{colours[span.label]}">'
            f'<p class="label">{escape(span.label)} <small>{html.percent(span.score)}</small></p>'
            f"{passage(escape(span.text))}</div>"
            for span in result.sections
        )
        return count(len(result.sections), "section", "sections"), "".join(blocks)
