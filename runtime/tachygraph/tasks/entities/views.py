"""Entities in their labels' colours, on a terminal and in HTML."""

from collections import defaultdict
from collections.abc import Iterable

from rich.text import Text

from tachygraph.formats.display import count, harmless
from tachygraph.formats.document import Document
from tachygraph.formats.html import escape, passage, percent
from tachygraph.tasks.entities import Entities
from tachygraph.tasks.tagging import Span
from tachygraph.tasks.tagging.views import SpanHtml, SpanTerminal, hues


class Terminal(SpanTerminal):
    def draw(self, document: Document, result: Entities) -> tuple[str, Iterable[Text]]:
        """An entity's label follows its last character, also where two overlap."""
        text, shown, at = document.whole, Text(), 0
        for start, end, label, _, _ in sorted(result.entities, key=lambda span: span.end):
            start, style = max(start, at), self.styles.get(label, "reverse")
            shown.append(harmless(text[at:start]))
            shown.append(harmless(text[start:end]), style)
            shown.append(f"‹{harmless(label)}›", f"{style} italic")
            at = end
        return count(len(result.entities), "entity", "entities"), [shown.append(harmless(text[at:]))]


class Html(SpanHtml):
    def draw(self, document: Document, result: Entities) -> tuple[str, str]:
        """Entities may overlap, so the text is cut at every edge, and each piece gets all of its marks."""
        text, colours = document.whole, hues(self.bundle.manifest.labels)
        starting: defaultdict[int, list[Span]] = defaultdict(list)
        for span in result.entities:
            starting[span.start].append(span)
        edges = sorted({len(text), *starting, *(span.end for span in result.entities)})
        pieces, at = [], 0
        covering: list[Span] = []
        for edge in edges:
            piece = escape(text[at:edge])
            for span in reversed(covering):
                # The label is drawn by the stylesheet, so that copying the passage gives the text alone.
                label = escape(span.label)
                tag = f' data-label="{label}"' if span.end == edge else ""
                title = f"{label}, {percent(span.score)}, characters {span.start}–{span.end}"
                piece = f'<mark style="--h:{colours[span.label]}" title="{title}"{tag}>{piece}</mark>'
            pieces.append(piece)
            covering, at = [span for span in (*covering, *starting.get(edge, ())) if span.end > edge], edge
        return count(len(result.entities), "entity", "entities"), passage("".join(pieces))
