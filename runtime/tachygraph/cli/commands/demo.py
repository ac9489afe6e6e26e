"""The command `tachygraph demo`."""

import logging
import sys
from pathlib import Path
from typing import Any

from tachygraph.errors import TachygraphError

log = logging.getLogger("tachygraph")

_REPORT = "tachygraph-demo"


def demo() -> None:
    """Run the five tiny demo models on short examples, and write an HTML report into this folder."""
    from tachygraph.formats import html
    from tachygraph.formats.document import Document
    from tachygraph.formats.write import TERMINAL, writer_class
    from tachygraph.loading import load
    from tachygraph.sources import DEMO, demo_tasks
    from tachygraph.tasks import TASKS

    page, shown = [html.opening("tachygraph demo").encode()], []
    for spec in map(TASKS.__getitem__, demo_tasks()):
        # Starting a GPU, or a pool of threads, would take longer than these few texts do.
        with load(DEMO, task=spec.name, device="cpu", threads=1) as model:
            options = model.options(**spec.demo_options)
            terminal = writer_class(spec, TERMINAL)(spec=spec, bundle=model.bundle, options=options)
            report: Any = writer_class(spec, "html")(spec=spec, bundle=model.bundle, options=options)
            page.append(report.heading().encode())
            for number, text in enumerate(spec.examples, 1):
                result = model(text, **spec.demo_options)
                page.append(report.document(Document(f"Example {number}", text), result))
                shown.append(terminal.document(Document(f"{spec.name}, example {number}", text), result))
    sys.stdout.buffer.write(b"".join(shown))
    sys.stdout.buffer.flush()
    log.info("these are tiny demo models, not the published ones: don't rely on their answers")
    log.info("the report is %s", _save(b"".join([*page, html.closing().encode()])).absolute())


def _save(report: bytes, number: int = 1) -> Path:
    """Save the report under the first name that is free or already holds it. No file is ever replaced."""
    path = Path(f"{_REPORT}.html" if number == 1 else f"{_REPORT}-{number}.html")
    try:
        with path.open("xb") as file:
            file.write(report)
    except FileExistsError:
        if not (path.is_file() and path.stat().st_size == len(report) and path.read_bytes() == report):
            return _save(report, number + 1)
    except OSError as error:
        raise TachygraphError(f"can't write the report into this folder: {error.strerror}") from error
    return path
