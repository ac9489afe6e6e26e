"""A restored text, each lacuna's readings, and charts of date and region, on a terminal and in HTML."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from tachygraph.formats import html
from tachygraph.formats.display import count, harmless, percent
from tachygraph.formats.document import Document
from tachygraph.formats.html import badge, bar, escape, passage
from tachygraph.formats.offsets import splice
from tachygraph.formats.write.report import HtmlWriter
from tachygraph.formats.write.terminal import FAINT, NEW, NOTICE, TerminalWriter
from tachygraph.tasks.restore.results import Candidate, Date, Gap, Lacuna, Region, Restoration
from tachygraph.tasks.restore.sites import MARKER

_BLOCKS = " ▁▂▃▄▅▆▇█"
_CHART_ROWS = 3
_TICKS = 5


class Terminal(TerminalWriter):
    def draw(self, document: Document, result: Restoration) -> tuple[str, Iterable[Text]]:
        return count(len(result.lacunae), "lacuna", "lacunae"), _lines(document.whole, result)


class Html(HtmlWriter):
    def legend(self) -> str:
        return (
            'Letters in <span class="supplied">[brackets]</span> are the model\'s conjecture. '
            "Each numbered lacuna has its readings below, with the probability that the model gives them."
        )

    def draw(self, document: Document, result: Restoration) -> tuple[str, str]:
        text, edits, cards = document.whole, [], []
        for number, lacuna in enumerate(result.lacunae, 1):
            damaged = text[lacuna.start : lacuna.end]
            best = _reading_html(damaged, lacuna.candidates[0]) if lacuna.candidates else escape(damaged)
            edits.append((lacuna.start, lacuna.end, f'<span class="lacuna" data-number="{number}">{best}</span>'))
            cards.append(_alternatives_html(number, damaged, lacuna))
        body = passage(splice(text, edits, escape))
        if result.unknown_characters:
            unknown = ", ".join(f"{each} (U+{ord(each[0]):04X})" for each in result.unknown_characters)
            body += f'<p class="notice">The model does not know {escape(unknown)}.</p>'
        if cards:
            body += f'<div class="lacunae">{"".join(cards)}</div>'
        return count(len(result.lacunae), "lacuna", "lacunae"), body + _attribution_html(result)


def _pieces(damaged: str, candidate: Candidate) -> Iterator[tuple[str, bool]]:
    """Yield a lacuna's pieces, and whether each is restored. Adjacent markers share their brackets, as in print."""
    kept = MARKER.split(damaged)
    yield kept[0], False
    supplied = ""
    for index, (fill, after) in enumerate(zip(candidate.fills, kept[1:], strict=True), 1):
        supplied += fill
        if after or index == len(candidate.fills):
            yield f"[{supplied}]", True
            yield after, False
            supplied = ""


def _ranked(region: Region) -> list[tuple[str, float]]:
    return sorted(region.distribution.items(), key=lambda item: -item[1])


def _reading_html(damaged: str, candidate: Candidate) -> str:
    return "".join(
        f'<span class="supplied">{escape(piece)}</span>' if supplied else escape(piece)
        for piece, supplied in _pieces(damaged, candidate)
    )


def _alternatives_html(number: int, damaged: str, lacuna: Lacuna) -> str:
    readings = "".join(bar(_reading_html(damaged, each), math.exp(each.logprob)) for each in lacuna.candidates)
    return (
        f'<figure><figcaption><b>{number}</b> <span class="damaged">{escape(damaged)}</span></figcaption>'
        f'<ol class="bars readings">{readings}</ol>{"".join(map(_gap_html, lacuna.gaps))}</figure>'
    )


def _attribution_html(result: Restoration) -> str:
    assumed = badge("assumed labels") if result.labels_assumed else ""
    figures = ""
    if date := result.date:
        caption = f"<b>Date</b> peak {date.peak:.0f}, mean {date.mean:.0f}{assumed}"
        figures += f"<figure><figcaption>{caption}</figcaption>{_date_html(date)}</figure>"
    if region := result.region:
        caption = f"<b>Region</b> {escape(region.label)}{assumed}"
        bars = "".join(bar(escape(name), probability) for name, probability in _ranked(region))
        figures += f'<figure><figcaption>{caption}</figcaption><ol class="bars">{bars}</ol></figure>'
    if not figures:
        return ""
    note = '<p class="aside">The checkpoint names neither its periods nor its regions: these are assumed.</p>'
    return f'<div class="attribution">{figures}</div>{note if assumed else ""}'


def _date_html(estimate: Date) -> str:
    step = max(1, round(len(estimate.periods) / _TICKS))
    columns = [
        (f"{start}–{end}", "" if index % step else str(start), probability)
        for index, (start, end, probability) in enumerate(estimate.periods)
    ]
    return _columns("years", columns)


def _gap_html(estimate: Gap) -> str:
    cap = len(estimate.lengths)
    step = 1 + cap // 13
    columns = [(str(k), "" if k % step else str(k), p) for k, p in enumerate(estimate.lengths, 1)]
    chart = _columns("lengths", [*columns, (f"more than {cap}", "+", estimate.beyond)])
    return f'<p class="aside">Letters lost in [#]</p>{chart}'


def _columns(kind: str, columns: Sequence[tuple[str, str, float]]) -> str:
    """Draw columns in plain HTML, so that their text scales and prints. Each has a name, a tick and a probability."""
    name, _, tallest = max(columns, key=lambda column: column[2])
    items = []
    for each, tick, probability in columns:
        share = html.percent(probability)
        peak = f' data-peak="{share}"' if each == name else ""
        height = f"height:{probability / (tallest or 1):.0%}"
        items.append(f'<li title="{each}: {share}" data-tick="{tick}"><i style="{height}"{peak}></i></li>')
    return f'<ol class="columns {kind}" role="img" aria-label="{name}: {html.percent(tallest)}">{"".join(items)}</ol>'


def _lines(text: str, result: Restoration) -> Iterator[Text]:
    shown, at = Text(), 0
    for lacuna in result.lacunae:
        if lacuna.candidates:
            shown.append(harmless(text[at : lacuna.start]))
            shown.append_text(_reading(text[lacuna.start : lacuna.end], lacuna.candidates[0]))
            at = lacuna.end
    yield shown.append(harmless(text[at:]))
    if not result.lacunae:
        yield Text("\n  Nothing to restore: mark lost letters with [-] or [#].", NOTICE)
    for lacuna in result.lacunae:
        yield from _alternatives(text[lacuna.start : lacuna.end], lacuna)
    if result.unknown_characters:
        yield Text(f"\n  The model does not know: {harmless(' '.join(result.unknown_characters))}", NOTICE)
    assumed = ("  assumed labels" if result.labels_assumed else "", NOTICE)
    if date := result.date:
        yield Text.assemble(("\n  Date", "bold"), f"  peak {date.peak:.0f}, mean {date.mean:.0f}", assumed)
        yield from _date_chart(date)
    if region := result.region:
        yield Text.assemble(("\n  Region", "bold"), assumed)
        for name, probability in _ranked(region):
            yield _bar(probability, Text(harmless(name)))


def _reading(damaged: str, candidate: Candidate) -> Text:
    return Text.assemble(*((harmless(piece), NEW if new else "") for piece, new in _pieces(damaged, candidate)))


def _alternatives(damaged: str, lacuna: Lacuna) -> Iterator[Text]:
    yield Text(f"\n  {harmless(damaged)}", "bold")
    for candidate in lacuna.candidates:
        yield _bar(math.exp(candidate.logprob), _reading(damaged, candidate))
    for gap in lacuna.gaps:
        likeliest = sorted(enumerate(gap.lengths, 1), key=lambda item: -item[1])[:3]
        lengths = ", ".join(f"{length} ({percent(probability)})" for length, probability in likeliest)
        yield Text(f"    letters in [#]: {lengths}, over {len(gap.lengths)} ({percent(gap.beyond)})", FAINT)


def _bar(probability: float, name: Text) -> Text:
    filled = round(10 * probability)
    return Text.assemble(
        f"  {percent(probability):>7} ", ("━" * filled, "cyan"), ("─" * (10 - filled), FAINT), " ", name
    )


def _date_chart(date: Date) -> Iterator[Text]:
    tallest = max(period.probability for period in date.periods) or 1
    heights = [round(8 * _CHART_ROWS * period.probability / tallest) for period in date.periods]
    for level in reversed(range(_CHART_ROWS)):
        yield Text("    " + "".join(2 * _BLOCKS[min(8, max(0, height - 8 * level))] for height in heights), "cyan")
    ticks = "".join(f"└{period.start:<7}" for period in date.periods[::4])
    yield Text(f"    {ticks:{2 * len(heights)}}{date.periods[-1].end}", FAINT)
