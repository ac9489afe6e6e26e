"""A restored text, the alternatives for each lacuna, and the date and region charts."""

import math

from tachygraph.formats.html import charts
from tachygraph.formats.html.markup import badge, bar, escape, passage
from tachygraph.formats.showing import count, reading
from tachygraph.results import Candidate, Lacuna, Restoration

LEGEND = (
    'Letters in <span class="supplied">[brackets]</span> are the model\'s conjecture. '
    "Each numbered lacuna has its readings below, with the probability that the model gives them."
)


def draw(text: str, result: Restoration) -> tuple[str, str]:
    pieces, cards, at = [], [], 0
    for number, lacuna in enumerate(result.lacunae, 1):
        damaged = text[lacuna.start : lacuna.end]
        best = _reading(damaged, lacuna.candidates[0]) if lacuna.candidates else escape(damaged)
        pieces.append(f'{escape(text[at : lacuna.start])}<span class="lacuna" data-number="{number}">{best}</span>')
        cards.append(_alternatives(number, damaged, lacuna))
        at = lacuna.end
    body = passage("".join(pieces) + escape(text[at:]))
    if result.unknown_characters:
        unknown = ", ".join(f"{each} (U+{ord(each[0]):04X})" for each in result.unknown_characters)
        body += f'<p class="notice">The model does not know {escape(unknown)}.</p>'
    if cards:
        body += f'<div class="lacunae">{"".join(cards)}</div>'
    return count(len(result.lacunae), "lacuna", "lacunae"), body + _attribution(result)


def _reading(damaged: str, candidate: Candidate) -> str:
    return "".join(
        f'<span class="supplied">{escape(piece)}</span>' if supplied else escape(piece)
        for piece, supplied in reading(damaged, candidate)
    )


def _alternatives(number: int, damaged: str, lacuna: Lacuna) -> str:
    readings = "".join(bar(_reading(damaged, each), math.exp(each.logprob)) for each in lacuna.candidates)
    return (
        f'<figure><figcaption><b>{number}</b> <span class="damaged">{escape(damaged)}</span></figcaption>'
        f'<ol class="bars readings">{readings}</ol>{"".join(map(charts.gap, lacuna.gaps))}</figure>'
    )


def _attribution(result: Restoration) -> str:
    assumed = badge("assumed labels") if result.labels_assumed else ""
    figures = ""
    if date := result.date:
        caption = f"<b>Date</b> peak {date.peak:.0f}, mean {date.mean:.0f}{assumed}"
        figures += f"<figure><figcaption>{caption}</figcaption>{charts.date(date)}</figure>"
    if region := result.region:
        caption = f"<b>Region</b> {escape(region.label)}{assumed}"
        figures += f"<figure><figcaption>{caption}</figcaption>{charts.region(region)}</figure>"
    if not figures:
        return ""
    note = '<p class="aside">The checkpoint names neither its periods nor its regions: these are assumed.</p>'
    return f'<div class="attribution">{figures}</div>{note if assumed else ""}'
