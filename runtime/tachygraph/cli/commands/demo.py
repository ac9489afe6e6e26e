"""`tachygraph demo`."""

import itertools
import logging
import sys
from pathlib import Path

import typer

from tachygraph.errors import TachygraphError

log = logging.getLogger("tachygraph")

_REPORT = "tachygraph-demo"


def demo() -> None:
    """Run the five tiny demo models on short examples, and write an HTML report into this folder."""
    from tachygraph.examples import EXAMPLES
    from tachygraph.formats import html
    from tachygraph.formats.document import Document
    from tachygraph.formats.write.terminal import TerminalWriter, colour_system
    from tachygraph.loading import load
    from tachygraph.sources import DEMO

    page, shown = [html.opening("tachygraph demo")], []
    for task, texts in EXAMPLES.items():
        options = {"score": True} if task == "embed" else {}
        # Starting a GPU, or a pool of threads, would take longer than these few texts do.
        with load(DEMO, task=task, device="cpu", threads=1) as model:
            writer = TerminalWriter(bundle=model.bundle, colours=colour_system(), scores=bool(options))
            page.append(html.heading(model.bundle))
            for number, text in enumerate(texts, 1):
                result = model(text, **options)
                page.append(html.document(model.bundle, f"Example {number}", text, result))
                shown.append(writer.document(Document(f"{task}, example {number}", text), result))
    sys.stdout.buffer.write(b"".join(shown))
    sys.stdout.buffer.flush()
    log.info("these are tiny demo models, not the published ones: don't rely on their answers")
    log.info("the report is %s", _save("".join([*page, html.closing()]).encode()).absolute())


def _save(report: bytes) -> Path:
    """Under the first name that is free, or that holds this very report already. No file is ever replaced."""
    numbers = itertools.count(2)
    path = Path(f"{_REPORT}.html")
    while True:
        try:
            with path.open("xb") as file:
                file.write(report)
            return path
        except FileExistsError:
            if path.is_file() and path.stat().st_size == len(report) and path.read_bytes() == report:
                return path
        except OSError as error:
            raise TachygraphError(f"can't write the report into this folder: {error.strerror}") from error
        path = Path(f"{_REPORT}-{next(numbers)}.html")


def register(app: typer.Typer) -> None:
    app.command()(demo)
