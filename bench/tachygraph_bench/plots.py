"""SVG charts of benchmark results."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from tachygraph_bench.records import Record, Results
from tachygraph_bench.tables import input_label, machine_line, main_figure, number, scientific, weights_notes

_COLOURS = {"ours": "#b5401f", "variant": "#e39a7c", "peer": "#51657a", "other": "#9aa8b5", "authors": "#c9c2b2"}
_STYLE = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "text.parse_math": False,
    "svg.hashsalt": "tachygraph",  # A fixed salt makes the same results give the same file.
}


def _place(results: Results, ours: Record) -> str:
    gpu, precision = results.machine["gpu"], ours.precision.replace("fp", "FP")
    return f"{gpu['name'] if gpu else machine_line(results)}, {precision}"


def _footnote(chart: Figure, runs: Sequence[Results], first: str = "") -> None:
    kinds = dict.fromkeys(note.partition(": ")[2] for results in runs for note in weights_notes(results))
    unfinished = [] if all(results.complete for results in runs) else ["INCOMPLETE run."]
    chart.supxlabel("\n".join(filter(None, [first, *kinds, *unfinished])), fontsize=8.5, color="#555555")


class _Bar(NamedTuple):
    label: str
    value: float
    colour: str
    text: str


def _draw_bars(axes: Any, rows: Sequence[_Bar]) -> None:
    labels, values, colours, texts = zip(*rows, strict=True)
    bars = axes.barh(range(len(values)), values, color=colours, height=0.68)
    axes.set_yticks(range(len(values)), labels)
    axes.bar_label(bars, texts, padding=4, fontsize=9, bbox={"facecolor": "white", "edgecolor": "none", "pad": 1})
    axes.set_xlim(0, 1.7 * max(values))
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)
    axes.invert_yaxis()


def _lead_bars(results: Results, ours: Record) -> Iterator[_Bar]:
    """Yield a bar for the fastest FP32 peer and one for the fastest of all, or one bar if they are the same peer."""
    leads = {lead.over.system: lead for lead in results.leads(ours).values()}.values()
    for place, (over, lead) in enumerate(leads):
        text = f"{lead:.2f}x  vs {over.system}" + ("" if results.machine["gpu"] else f", {over.precision}")
        yield _Bar("" if place else ours.model, lead, _COLOURS["variant" if place else "ours"], text)


def headline(runs: Sequence[Results]) -> Figure | None:
    """Draw tachygraph's speed-up over the fastest peers, with a row of charts for each machine."""
    leads: dict[str, dict[str, list[_Bar]]] = {}
    for results in runs:
        for ours in results.records:
            if ours.role == "ours" and ours.measure in ("corpus", "latency"):
                for bar in _lead_bars(results, ours):
                    leads.setdefault(_place(results, ours), {"corpus": [], "latency": []})[ours.measure].append(bar)
    if not leads:
        return None
    heights = [1.0 + 0.3 * max(map(len, measures.values())) for measures in leads.values()]
    chart = Figure(figsize=(9.5, sum(heights) + 0.4), layout="constrained")
    parts = chart.subfigures(len(leads), 1, squeeze=False, height_ratios=heights)[:, 0]
    for part, (place, measures) in zip(parts, leads.items(), strict=True):
        part.suptitle(place, x=0.01, ha="left", fontsize=12, fontweight="bold")
        longest = max(1.0, *(bar.value for rows in measures.values() for bar in rows))
        for axes, (measure, rows) in zip(part.subplots(1, 2), measures.items(), strict=True):
            axes.set_visible(bool(rows))
            if rows:
                _draw_bars(axes, rows)
                axes.set_xlim(0, 2.2 * longest)
                axes.axvline(1, color="#222222", linewidth=1, linestyle=":", zorder=2)
                axes.set_title("A corpus" if measure == "corpus" else "One short text", fontweight="normal")
    caption = "Speed of tachygraph, text in to results out, over the fastest peer (dotted line)."
    on_cpu = "On a CPU: over the fastest FP32 peer and, in a lighter bar, over any faster peer in lower precision."
    _footnote(chart, runs, caption if all(each.machine["gpu"] for each in runs) else f"{caption}\n{on_cpu}")
    return chart


def _system_bar(record: Record, results: Results) -> _Bar:
    value = record.rate if record.measure == "corpus" else record.p50_ms
    text = main_figure(record, results) + ("" if record.error is None else f", error {scientific(record.error)}")
    return _Bar(f"{record.system}, {record.precision}", value or 0, _COLOURS[record.role], text)


def systems(results: Results, measure: str) -> Figure | None:
    """Draw every system's result for `measure`, with a chart for each model."""
    timed = [each for each in results.records if each.measure == measure and each.speed]
    groups = {name: own for name in results.models if (own := [each for each in timed if each.model == name])}
    if not groups:
        return None
    heights = [0.45 + 0.27 * len(records) for records in groups.values()]
    chart = Figure(figsize=(8, sum(heights) + 0.8), layout="constrained")
    chart.suptitle(machine_line(results), fontsize=10)
    grid = chart.subplots(len(groups), 1, squeeze=False, height_ratios=[len(each) for each in groups.values()])
    for axes, (name, records) in zip(grid[:, 0], groups.items(), strict=True):
        _draw_bars(axes, [_system_bar(each, results) for each in records])
        faster = "more" if measure == "corpus" else "less"
        axes.set_title(f"{name}: {input_label(records[0], results)} ({faster} is faster)")
    _footnote(chart, [results])
    return chart


def grid(results: Results) -> Figure | None:
    """Draw tachygraph's throughput against batch size, with a line for each length."""
    panels: dict[tuple[str, str], dict[int | None, list[Record]]] = {}
    for each in sorted(results.records, key=lambda each: (each.length or 0, each.batch or 0)):
        if each.role == "ours" and each.batch and each.speed:
            panels.setdefault((each.model, each.measure), {}).setdefault(each.length, []).append(each)
    if not any(len(line) > 1 for lines in panels.values() for line in lines.values()):
        return None
    chart = Figure(figsize=(9, 0.8 + 2.8 * -(-len(panels) // 2)), layout="constrained")
    chart.suptitle(machine_line(results), fontsize=10)
    for index, ((name, measure), lines) in enumerate(sorted(panels.items()), 1):
        axes = chart.add_subplot(-(-len(panels) // 2), 2, index, xscale="log", xlabel="batch")
        for length, line in lines.items():
            axes.plot([each.batch for each in line], [each.rate for each in line], marker="o", label=f"length {length}")
        batches = sorted({each.batch or 0 for line in lines.values() for each in line})
        axes.set_xticks(batches, [str(batch) for batch in batches])
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value) if value else "0"))
        axes.set_ylim(0, 1.1 * max(each.rate or 0 for line in lines.values() for each in line))
        axes.set_ylabel(f"{'positions' if measure == 'network' else results.models[name]['unit']} a second")
        axes.set_title(f"{name}, {'network alone' if measure == 'network' else 'end to end'}")
        axes.legend(frameon=False, fontsize=8)
    _footnote(chart, [results])
    return chart


def write(runs: Sequence[tuple[str, Results]], folder: Path) -> list[Path]:
    """Write a headline chart of all the named `runs`, and each run's own charts, to `folder`. Return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    with matplotlib.rc_context(_STYLE):
        charts = {"headline": headline([results for _, results in runs])}
        for name, results in runs:
            charts |= {f"{name}-{measure}": systems(results, measure) for measure in ("corpus", "latency")}
            charts[f"{name}-grid"] = grid(results)
        for name, chart in charts.items():
            if chart:
                written.append(folder / f"{name}.svg")
                chart.savefig(written[-1], facecolor="white", metadata={"Date": None})
    return written
