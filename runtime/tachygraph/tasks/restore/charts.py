"""Distributions as charts, in plain HTML so that their text scales and prints."""

from collections.abc import Sequence

from tachygraph.formats.html.markup import bar, escape, percent
from tachygraph.tasks.restore.results import Date, Gap, Region

_TICKS = 5


def date(estimate: Date) -> str:
    step = max(1, round(len(estimate.periods) / _TICKS))
    columns = [
        (f"{start}–{end}", "" if index % step else str(start), probability)
        for index, (start, end, probability) in enumerate(estimate.periods)
    ]
    return _columns("years", columns)


def region(estimate: Region) -> str:
    ranked = sorted(estimate.distribution.items(), key=lambda item: -item[1])
    return f'<ol class="bars">{"".join(bar(escape(name), probability) for name, probability in ranked)}</ol>'


def gap(estimate: Gap) -> str:
    cap = len(estimate.lengths)
    step = 1 + cap // 13
    columns = [(str(k), "" if k % step else str(k), p) for k, p in enumerate(estimate.lengths, 1)]
    chart = _columns("lengths", [*columns, (f"more than {cap}", "+", estimate.beyond)])
    return f'<p class="aside">Letters lost in [#]</p>{chart}'


def _columns(kind: str, columns: Sequence[tuple[str, str, float]]) -> str:
    """Draw columns, each with a name, a tick (or "") and a probability. The tallest fills the height."""
    name, _, tallest = max(columns, key=lambda column: column[2])
    items = []
    for each, tick, probability in columns:
        peak = f' data-peak="{percent(probability)}"' if each == name else ""
        height = f"height:{probability / (tallest or 1):.0%}"
        items.append(
            f'<li title="{each}: {percent(probability)}" data-tick="{tick}"><i style="{height}"{peak}></i></li>'
        )
    return f'<ol class="columns {kind}" role="img" aria-label="{name}: {percent(tallest)}">{"".join(items)}</ol>'
