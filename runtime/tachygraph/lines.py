"""The lines of a text, and the hyphens at their ends."""

import unicodedata
from collections.abc import Sequence

HYPHENS = frozenset("-¬⸗=\u00ad\u2010")
ABBREVIATION_MARKS = "⦃⦄"


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_lines(text: str | Sequence[str]) -> Sequence[str]:
    """Return the lines as a text editor numbers them. Only LF, CRLF and CR end one."""
    if isinstance(text, str):
        return with_lf(text).split("\n")
    return [line.rstrip("\r\n") for line in text]


def final_hyphen(line: str) -> int | None:
    """Return the offset of the hyphen, if the line ends in a letter and a hyphen."""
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
    """Return a line whose last word continues, without the hyphen and the whitespace at its end."""
    line, at = line.rstrip(), final_hyphen(line)
    return line if at is None else line[:at] + line[at + 1 :]
