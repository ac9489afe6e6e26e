"""Lines as printed, with the words that cross their ends rejoined."""

from collections.abc import Sequence

from tachygraph.formats.html.markup import escape, passage, percent
from tachygraph.formats.showing import count
from tachygraph.lines import split_lines, stem
from tachygraph.results import Linebreaks

LEGEND = (
    'The <span class="part">marked</span> pieces belong to one word, which is given whole beside its first line. '
    "The figure is the model's probability that the word continues, and its threshold may lie far below 50%. "
    "After a hyphen, a word continues by rule."
)


def draw(text: str | Sequence[str], result: Linebreaks) -> tuple[str, str]:
    lines = split_lines(text)
    if lines and not lines[-1]:  # the end of the last line starts no other
        lines = lines[:-1]
    breaks = {each.line: each for each in result.breaks}
    joined = {line for line, each in breaks.items() if each.nonbreaking}
    rows = []
    for number, line in enumerate(lines, 1):
        verdict = ""
        if number in joined:
            tail, head = "".join(line.split()[-1:]), "".join("".join(lines[number : number + 1]).split()[:1])
            word = (stem(tail) if breaks[number].by == "hyphen" else tail) + head
            verdict = f'<span class="whole">{escape(word)}</span> '
        if each := breaks.get(number):
            verdict += f"<small>{'hyphen' if each.by == 'hyphen' else percent(each.probability)}</small>"
        marked = _mark(line.strip(), first=number - 1 in joined, last=number in joined)
        rows.append(f'<tr><th>{number}</th><td class="line">{marked}</td><td class="verdict">{verdict}</td></tr>')
    body = f'<table lang="" translate="no">{"".join(rows)}</table>'
    body += f"<details><summary>Rejoined text</summary>{passage(escape(result.text))}</details>"
    return f"{count(len(joined), 'word', 'words')} rejoined in {count(len(lines), 'line', 'lines')}", body


def _mark(line: str, *, first: bool, last: bool) -> str:
    head = line.split(maxsplit=1)[0] if first and line else ""
    rest = line[len(head) :]
    tail = rest.rsplit(maxsplit=1)[-1] if last and rest else ""
    before, after = (f'<span class="part">{escape(part)}</span>' if part else "" for part in (head, tail))
    return before + escape(rest[: len(rest) - len(tail)]) + after
