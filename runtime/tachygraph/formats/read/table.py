"""The rows of CSV and TSV, as spreadsheets save them."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from tachygraph.errors import DocumentError
from tachygraph.formats.read import base
from tachygraph.formats.read.base import TOO_LONG, Failure, ReadOptions, Record, default_id, fold, undecodable
from tachygraph.formats.read.inputs import Input
from tachygraph.formats.read.plain import bounded_lines

HEADER_LINES = 50
"""The header must be among this many first lines."""
_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"


class _Header(NamedTuple):
    line: int
    cells: list[str]
    delimiter: str
    spaced: bool
    """A space follows each delimiter, as people type it."""


def read(source: Input, options: ReadOptions) -> Iterator[Record | Failure]:
    csv.field_size_limit(base.MAX_BYTES)
    with source.open_text(options.encoding) as file:
        lines = map(_within_limit, bounded_lines(file))
        head = list(islice(lines, HEADER_LINES))
        if "".join(head).strip():
            header = _find_header(head, options)
            yield from _rows(chain(head[header.line :], lines), header, source.name, options)


def _within_limit(line: str | None) -> str:
    if line is None:
        raise DocumentError(f"the rest of the file was not read because of one line: {TOO_LONG}")
    return line


def _headers(head: list[str]) -> Iterator[_Header]:
    for delimiter in _DELIMITERS:
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            spaced = len(cells) > 1 and head[reader.line_num - 1].count(f"{delimiter} ") >= len(cells) - 1
            names = [cell.strip() for cell in cells]
            yield _Header(reader.line_num, names, delimiter if len(cells) > 1 else _ONE_COLUMN, spaced)


def _find_header(head: list[str], options: ReadOptions) -> _Header:
    """The first row that names the text's column, under whichever delimiter makes it one."""
    wanted = {fold(name) for name in options.text_fields}
    rows = sorted(_headers(head), key=lambda row: (row.line, -len(row.cells)))
    found = [row for row in rows if wanted & set(map(fold, row.cells)) and not _is_data(row, rows)]
    if not found:
        likeliest = max((row.cells for row in rows[: 5 * len(_DELIMITERS)]), key=_likeness)
        names = ", ".join(cell[:30] for cell in likeliest[:20] if cell)
        raise DocumentError(
            undecodable(names, options)
            or f"no column is called {options.text_fields[-1]!r}: name the text's with --text-field (found: {names})"
        )
    # A title may have the column's name too, but the header is the one with the id, or with further columns.
    identifier = fold(options.id_field or "id")
    header = next((row for row in found if identifier in map(fold, row.cells)), found[0])
    if sum(map(bool, header.cells)) == 1 and not options.id_field:
        header = next((row for row in found if row.line <= header.line + 5 and _are_names(row.cells)), header)
    names_seen = list(map(fold, header.cells))
    for name in (*wanted, identifier):
        if names_seen.count(name) > 1:
            raise DocumentError(f"line {header.line} has two columns called {name!r}: rename one")
    if options.id_field and identifier not in names_seen:
        raise DocumentError(f"no column is called {options.id_field!r} (found: {', '.join(header.cells)})")
    return header


def _likeness(cells: list[str]) -> tuple[bool, bool, int]:
    """To a header. Prose that is cut at its commas has many cells too, but long ones among them."""
    return _are_names(cells), all(len(cell) < 30 for cell in cells), sum(0 < len(cell) < 30 for cell in cells)


def _are_names(cells: list[str]) -> bool:
    named = [cell for cell in cells if cell]
    return len(named) > 1 and all(len(cell.split()) <= 3 and not any(map(str.isdigit, cell)) for cell in named)


def _is_data(row: _Header, rows: list[_Header]) -> bool:
    """A row under another header, which only happens to have the column's name as one of its values."""
    above = (each for each in rows if each.line < row.line and each.delimiter == row.delimiter)
    filled = sum(map(bool, row.cells))
    headed = any(_are_names(each.cells) and sum(map(bool, each.cells)) >= filled for each in above)
    return headed and filled > 1 and not _are_names(row.cells)


def _rows(lines: Iterator[str], header: _Header, name: str, options: ReadOptions) -> Iterator[Record | Failure]:
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True)
    used = {fold(each) for each in (*options.text_fields, options.id_field or "id", "doc_id", "ancestor_id")}
    keys = [fold(cell) if fold(cell) in used else cell for cell in header.cells]
    width = max(index for index, key in enumerate(keys, 1) if key)
    keys = [key or f"column {index}" for index, key in enumerate(keys[:width], 1)]
    text_column = next(keys.index(fold(each)) for each in options.text_fields if fold(each) in keys)
    while True:
        number = header.line + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            last = header.line + reader.line_num
            rows = "the row has" if last == number else f"lines {number} to {last} have"
            complaint: str | None = f"{rows} a quotation mark that is not closed or not doubled ({error})"
        else:
            whole = "".join(cells)
            if not whole.strip() or cells == header.cells:
                continue
            if len(cells) <= text_column or (len(cells) > width and "".join(cells[width:]).strip()):
                cause = f"is a {header.delimiter!r} in a text not quoted?" if len(cells) > width else "is it cut off?"
                complaint = f"the row has {len(cells)} cells and the header {width}: {cause}"
            else:
                complaint = undecodable(whole, options)
        if complaint:
            yield Failure(default_id(name, number), name, number, complaint)
        else:
            yield number, dict(zip(keys, cells, strict=False)), None
