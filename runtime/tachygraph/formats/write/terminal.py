"""Results for reading on a terminal. Lines are left for the terminal to wrap."""

import colorsys
import io
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tachygraph.formats.document import Document
from tachygraph.formats.showing import count, harmless, hues, percent, reading
from tachygraph.formats.write.base import Writer, one_line
from tachygraph.lines import split_lines, stem
from tachygraph.results import Candidate, Date, Embeddings, Entities, Lacuna, Linebreaks, Restoration, Sections

_BLOCKS = " ▁▂▃▄▅▆▇█"
_CHART_ROWS = 3
_SHOWN_WORDS, _SHOWN_NUMBERS = 40, 6
_NEW, _FAINT, _NOTICE = "bold green", "dim", "yellow"


def colour_system() -> str | None:
    """That of standard output."""
    console = Console()
    return None if console.no_color else console.color_system


class TerminalWriter(Writer):
    @cached_property
    def _styles(self) -> dict[str, str]:
        """Black on a light colour reads well on any background."""
        styles = {}
        for label, hue in hues(self.bundle.manifest.labels).items():
            red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(hue / 360, 0.78, 0.75))
            styles[label] = f"#000000 on rgb({red},{green},{blue})"
        return styles

    def head(self) -> bytes:
        if self.bundle.manifest.demo is None:
            return b""
        return self._encode([Text("A tiny demo model, not the published one: don't rely on its answers.\n", _NOTICE)])

    def document(self, document: Document, result: Any) -> bytes:
        if isinstance(result, Linebreaks):
            summary, body = _lines(split_lines(document.text), result)
        elif isinstance(result, Entities):
            summary, body = count(len(result.entities), "entity", "entities"), self._entities(document.whole, result)
        elif isinstance(result, Sections):
            summary, body = count(len(result.sections), "section", "sections"), self._sections(result)
        elif isinstance(result, Restoration):
            summary, body = count(len(result.lacunae), "lacuna", "lacunae"), _restoration(document.whole, result)
        else:
            summary, body = count(len(result.words), "word", "words"), _words(result, vectors=not self.scores)
        demo = "" if self.bundle.manifest.demo is None else "  demo model"
        title = Text.assemble((one_line(document.id), "bold"), (f"  {summary}", _FAINT), (demo, _NOTICE))
        return self._encode([title, *body, Text()])

    def with_rows(self, data: bytes, first: int, end: int) -> bytes:
        return data[:-1] + self._encode([Text(f"  rows {first}:{end} of the vector file\n", _FAINT)])

    def _encode(self, lines: Sequence[Text]) -> bytes:
        file = io.StringIO()
        console = Console(file=file, force_terminal=True, color_system=self.colours, soft_wrap=True)  # type: ignore[arg-type]
        console.print(*lines, sep="\n")
        return file.getvalue().encode()

    def _entities(self, text: str, result: Entities) -> Iterator[Text]:
        """An entity's label follows its last character, also where two overlap."""
        shown, at = Text(), 0
        for start, end, label, _, _ in sorted(result.entities, key=lambda span: span.end):
            start, style = max(start, at), self._styles.get(label, "reverse")
            shown.append(harmless(text[at:start]))
            shown.append(harmless(text[start:end]), style)
            shown.append(f"‹{harmless(label)}›", f"{style} italic")
            at = end
        yield shown.append(harmless(text[at:]))

    def _sections(self, result: Sections) -> Iterator[Text]:
        for span in result.sections:
            label = (f" {harmless(span.label)} ", self._styles.get(span.label, "reverse"))
            yield Text.assemble(label, (f" {percent(span.score)}\n", _FAINT), harmless(span.text))


def _lines(lines: Sequence[str], result: Linebreaks) -> tuple[str, Iterator[Text]]:
    """Each line, and beside it the word that crosses its end."""
    joined = {each.line: each for each in result.breaks if each.nonbreaking}
    shown = [harmless(line).expandtabs().rstrip() for line in lines]
    width = min(80, max((cell_len(shown[number - 1]) for number in joined), default=0))

    def draw() -> Iterator[Text]:
        for number, line in enumerate(shown, 1):
            text = Text(line)
            if number - 1 in joined and line:
                text.stylize(_NEW, 0, len(line) - len(line.lstrip()) + len(line.split()[0]))
            if each := joined.get(number):
                tail, head = "".join(line.split()[-1:]), "".join(shown[number].split()[:1])
                text.stylize(_NEW, len(line) - len(tail))
                word = (stem(tail) if each.by == "hyphen" else tail) + head
                why = "hyphen" if each.by == "hyphen" else percent(each.probability)
                text.append_text(
                    Text.assemble(" " * (width - cell_len(line)), "  → ", (word, _NEW), (f" ({why})", _FAINT))
                )
            yield text

    return f"{count(len(joined), 'word', 'words')} rejoined in {count(len(lines), 'line', 'lines')}", draw()


def _restoration(text: str, result: Restoration) -> Iterator[Text]:
    shown, at = Text(), 0
    for lacuna in result.lacunae:
        if lacuna.candidates:
            shown.append(harmless(text[at : lacuna.start]))
            shown.append_text(_reading(text[lacuna.start : lacuna.end], lacuna.candidates[0]))
            at = lacuna.end
    yield shown.append(harmless(text[at:]))
    if not result.lacunae:
        yield Text("\n  Nothing to restore: mark lost letters with [-] or [#].", _NOTICE)
    for lacuna in result.lacunae:
        yield from _alternatives(text[lacuna.start : lacuna.end], lacuna)
    if result.unknown_characters:
        yield Text(f"\n  The model does not know: {harmless(' '.join(result.unknown_characters))}", _NOTICE)
    assumed = ("  assumed labels" if result.labels_assumed else "", _NOTICE)
    if date := result.date:
        yield Text.assemble(("\n  Date", "bold"), f"  peak {date.peak:.0f}, mean {date.mean:.0f}", assumed)
        yield from _date_chart(date)
    if region := result.region:
        yield Text.assemble(("\n  Region", "bold"), assumed)
        for name, probability in sorted(region.distribution.items(), key=lambda item: -item[1]):
            yield _bar(probability, Text(harmless(name)))


def _reading(damaged: str, candidate: Candidate) -> Text:
    return Text.assemble(*((harmless(piece), _NEW if new else "") for piece, new in reading(damaged, candidate)))


def _alternatives(damaged: str, lacuna: Lacuna) -> Iterator[Text]:
    yield Text(f"\n  {harmless(damaged)}", "bold")
    for candidate in lacuna.candidates:
        yield _bar(math.exp(candidate.logprob), _reading(damaged, candidate))
    for gap in lacuna.gaps:
        likeliest = sorted(enumerate(gap.lengths, 1), key=lambda item: -item[1])[:3]
        lengths = ", ".join(f"{length} ({percent(probability)})" for length, probability in likeliest)
        yield Text(f"    letters in [#]: {lengths}, over {len(gap.lengths)} ({percent(gap.beyond)})", _FAINT)


def _bar(probability: float, name: Text) -> Text:
    filled = round(10 * probability)
    return Text.assemble(
        f"  {percent(probability):>7} ", ("━" * filled, "cyan"), ("─" * (10 - filled), _FAINT), " ", name
    )


def _date_chart(date: Date) -> Iterator[Text]:
    tallest = max(period.probability for period in date.periods) or 1
    heights = [round(8 * _CHART_ROWS * period.probability / tallest) for period in date.periods]
    for level in reversed(range(_CHART_ROWS)):
        yield Text("    " + "".join(2 * _BLOCKS[min(8, max(0, height - 8 * level))] for height in heights), "cyan")
    ticks = "".join(f"└{period.start:<7}" for period in date.periods[::4])
    yield Text(f"    {ticks:{2 * len(heights)}}{date.periods[-1].end}", _FAINT)


def _words(result: Embeddings, *, vectors: bool) -> Iterator[Text]:
    for direction, bits in (result.bits_per_character or {}).items():
        yield Text(f"  {bits:.3f} bits per character {harmless(direction)}")
    words = [harmless(word.text) for word in result.words[:_SHOWN_WORDS]] if vectors else []
    width = min(24, max(map(cell_len, words), default=0))
    for word, vector in zip(words, result.vectors, strict=False):
        numbers = " ".join(f"{value:+.3f}" for value in vector[:_SHOWN_NUMBERS])
        yield Text.assemble(f"  {word}{' ' * (width - cell_len(word))}  ", (f"{numbers} … ({len(vector)})", _FAINT))
    if vectors and len(result.words) > len(words):
        yield Text(f"  and {count(len(result.words) - len(words), 'more word', 'more words')}", _FAINT)
