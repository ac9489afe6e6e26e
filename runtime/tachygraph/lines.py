"""Lines of a text, and joining them where a word continues."""

import unicodedata
from collections.abc import Iterable, Sequence

from tachygraph.results import Break

HYPHENS = frozenset("-¬⸗=\u00ad\u2010")
ABBREVIATION_MARKS = "⦃⦄"


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_lines(text: str | Sequence[str]) -> Sequence[str]:
    """The lines that `Break.line` counts, as an editor numbers them: only LF, CRLF and CR end one."""
    if isinstance(text, str):
        return with_lf(text).split("\n")
    return [line.rstrip("\r\n") for line in text]


def final_hyphen(line: str) -> int | None:
    """The offset of the hyphen, if the line ends in a letter and a hyphen."""
    end = len(line)
    while end and (line[end - 1].isspace() or line[end - 1] in ABBREVIATION_MARKS):
        end -= 1
    if end and line[end - 1] in HYPHENS:
        for at in range(end - 2, -1, -1):
            category = unicodedata.category(line[at])
            if category[0] != "M" and line[at] not in ABBREVIATION_MARKS:
                # Editions keep the letters that Unicode lacks in its private area.
                return end - 1 if category[0] == "L" or category == "Co" else None
    return None


def stem(line: str) -> str:
    """A line whose last word continues, without the hyphen and the whitespace at its end."""
    line, at = line.rstrip(), final_hyphen(line)
    return line if at is None else line[:at] + line[at + 1 :]


def rejoin(lines: Sequence[str], breaks: Iterable[Break]) -> str:
    """The lines as one text, with no line end where a word continues."""
    pieces = ["\n"] * (2 * len(lines) - 1)
    pieces[::2] = lines
    for line, nonbreaking, _, by in breaks:
        if nonbreaking:
            end = 2 * line - 1
            before = pieces[end - 1].rstrip()
            pieces[end - 1] = stem(before) if by == "hyphen" else before
            pieces[end] = ""
            pieces[end + 1] = pieces[end + 1].lstrip()
    return "".join(pieces)
