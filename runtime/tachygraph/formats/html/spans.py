"""Entities and sections, in their labels' colours."""

from collections import defaultdict
from collections.abc import Sequence

from tachygraph.formats.html.markup import escape, passage, percent
from tachygraph.formats.showing import count, hues
from tachygraph.results import Entities, Sections, Span


def legend(labels: Sequence[str]) -> str:
    return " ".join(f'<span class="key" style="--h:{hue}">{escape(kind)}</span>' for kind, hue in hues(labels).items())


def draw_sections(result: Sections, labels: Sequence[str]) -> tuple[str, str]:
    colours = hues(labels)
    blocks = (
        f'<div class="section" style="--h:{colours[span.label]}">'
        f'<p class="label">{escape(span.label)} <small>{percent(span.score)}</small></p>'
        f"{passage(escape(span.text))}</div>"
        for span in result.sections
    )
    return count(len(result.sections), "section", "sections"), "".join(blocks)


def draw_entities(text: str, result: Entities, labels: Sequence[str]) -> tuple[str, str]:
    """Entities of different labels may overlap, so the text is cut at every edge and each piece gets all its marks."""
    colours = hues(labels)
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
