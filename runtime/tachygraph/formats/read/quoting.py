"""Whether the quotation marks of a TSV file enclose its cells, as a spreadsheet writes them, or belong to the text."""

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple

DELIMITERS = "\t|"
"""Tables with these delimiters are written both ways. Those with commas and semicolons are always quoted."""
SAMPLE_LINES, SAMPLE_CHARACTERS = 1000, 1 << 20
"""This much is examined, from the first quotation mark on."""
ADVICE = "add --quoting if quotation marks enclose cells, or --no-quoting if they are part of the text"


class Shape(NamedTuple):
    """What a row of a table looks like."""

    delimiter: str
    least: int
    most: int
    """The fewest and the most cells that it may have."""

    def fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.least and not "".join(cells[self.most :]).strip()

    def is_row(self, line: str) -> bool:
        """Say whether a line is a row when its quotation marks are taken as text."""
        return (self.most == 1 or self.delimiter in line) and self.fits(line.split(self.delimiter))

    def opens_quote(self, line: str) -> bool:
        return '"' in line and (line[0] == '"' or f'{self.delimiter}"' in line)

    def swallows_rows(self, lines: Sequence[str], cells: list[str]) -> bool:
        """Say whether one quoted record could as well be several rows."""
        holds_delimiter = self.most == 1 or any("\n" in cell and self.delimiter in cell for cell in cells)
        return holds_delimiter and self.is_row(lines[0]) and any(map(self.is_row, lines[1:]))


def take_sample(first: str, lines: Iterator[str]) -> tuple[list[str], bool]:
    """Return the next lines, and whether they are the last."""
    sample, size = [first], len(first)
    for line in lines:
        sample.append(line)
        size += len(line)
        if len(sample) >= SAMPLE_LINES or size >= SAMPLE_CHARACTERS:
            return sample, False
    return sample, True


def is_quoted(sample: list[str], shape: Shape, *, complete: bool) -> bool | None:
    """Decide by the records that only one reading explains. Return None if there is none."""
    reader, verdict = csv.reader(sample, delimiter=shape.delimiter, strict=True), None
    while (start := reader.line_num) < len(sample):
        try:
            cells = next(reader)
        except csv.Error:
            lines = sample[start : reader.line_num]
            is_cut = not complete and reader.line_num == len(sample)  # The cell may be closed after the sample.
            if shape.is_row(lines[0]) and (not is_cut or any(shape.delimiter in line for line in lines[1:])):
                verdict = False
            continue
        lines = sample[start : reader.line_num]
        typed = lines[0].split(shape.delimiter)
        if not shape.opens_quote(lines[0]):
            if '"' in lines[0]:  # A program that quotes cells would have quoted this one.
                verdict = False
        elif not shape.fits(cells) or (len(lines) == 1 and len(cells) < len(typed) == shape.most):
            if shape.is_row(lines[0]):
                verdict = False
        elif len(lines) > 1:
            if not shape.swallows_rows(lines, cells):
                return True
        elif not shape.fits(typed) or any(cell[:1] == '"' and '""' in cell.rstrip("\n")[1:-1] for cell in typed):
            return True
    return verdict
