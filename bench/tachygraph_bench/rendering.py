"""Rendering tables for a terminal and as Markdown."""

import re
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from tachygraph_bench.tables import Table

_NUMBER = re.compile(r"[\d.,]+(x|e[-+]\d+| ms| \w+/s)?")


def _filled(table: Table) -> tuple[list[str], list[list[str]], list[bool]]:
    """Return the header and the rows without their empty columns, and whether each column holds numbers."""
    columns = [column for column in zip(table.header, *table.rows, strict=True) if any(column[1:])]
    header, *rows = [list(row) for row in zip(*columns, strict=True)] or [[]]
    return header, rows, [any(map(_NUMBER.fullmatch, column[1:])) for column in columns]


def _escaped(text: str) -> str:
    return re.sub(r"([\\|<*`\[])", r"\\\1", " ".join(text.split()))


def markdown(tables: Iterable[Table]) -> str:
    blocks = []
    for table in tables:
        header, rows, numeric = _filled(table)
        cells = [[*map(_escaped, row)] for row in (header, *rows)]
        cells.insert(1, ["---:" if right else "---" for right in numeric])
        blocks.append(f"### {_escaped(table.title)}")
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in cells) if rows else "")
        blocks.append("\n".join(f"- {_escaped(note)}" for note in table.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def show(tables: Iterable[Table]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    for table in tables:
        header, rows, numeric = _filled(table)
        console.print(Text(table.title, "bold"))
        if rows:
            grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for name, right in zip(header, numeric, strict=True):
                grid.add_column(Text(name), justify="right" if right else "left", overflow="fold")
            for row in rows:
                grid.add_row(*map(Text, row))
            console.print(grid)
        for note in table.notes:
            console.print(Text(note))
        console.print()
