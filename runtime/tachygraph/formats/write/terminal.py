"""Results for reading on a terminal. Lines are left for the terminal to wrap."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.text import Text

from tachygraph.formats.display import harmless
from tachygraph.formats.document import Document
from tachygraph.formats.write.base import Writer, one_line

NEW, FAINT, NOTICE = "bold green", "dim", "yellow"
"""The styles of what the model adds, of details, and of warnings."""


def _colour_system() -> str | None:
    console = Console()
    return None if console.no_color else console.color_system


@dataclass(frozen=True, kw_only=True)
class TerminalWriter(Writer):
    """A task's own view overrides `draw`."""

    colours: str | None = field(default_factory=_colour_system)
    """Rich's name for the colour system. It is read from standard output when the writer is made, not in a worker."""

    def draw(self, document: Document, result: Any) -> tuple[str, Iterable[Text]]:
        """Return a summary for the document's title, and the lines below it. By default they list the row's fields."""
        return "", (Text.assemble((f"  {name}  ", FAINT), harmless(str(value))) for name, value in result.row().items())

    def head(self) -> bytes:
        if self.bundle.manifest.demo is None:
            return b""
        return self._encode([Text("A tiny demo model, not the published one: don't rely on its answers.\n", NOTICE)])

    def document(self, document: Document, result: Any) -> bytes:
        summary, body = self.draw(document, result)
        demo = "" if self.bundle.manifest.demo is None else "  demo model"
        title = Text.assemble((one_line(document.id), "bold"), (f"  {summary}", FAINT), (demo, NOTICE))
        return self._encode([title, *body, Text()])

    def with_rows(self, data: bytes, first: int, end: int) -> bytes:
        return data[:-1] + self._encode([Text(f"  rows {first}:{end} of the vector file\n", FAINT)])

    def _encode(self, lines: Sequence[Text]) -> bytes:
        file = io.StringIO()
        console = Console(file=file, force_terminal=True, color_system=self.colours, soft_wrap=True)  # type: ignore[arg-type]
        console.print(*lines, sep="\n")
        return file.getvalue().encode()
