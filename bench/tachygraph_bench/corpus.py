"""The texts to time."""

import logging
from pathlib import Path

from tachygraph.errors import UsageError
from tachygraph.formats.read import read
from tachygraph.formats.read.base import Failure, ReadOptions
from tachygraph.formats.read.finding import find_inputs
from tachygraph.tasks.base import Text

log = logging.getLogger("tachygraph")

MAX_CHARACTERS = 20_000_000


def characters(text: Text) -> int:
    return len(text) if isinstance(text, str) else sum(len(piece) + 1 for piece in text)


def joined(text: Text, separator: str = " ") -> str:
    return text if isinstance(text, str) else separator.join(text)


def read_texts(path: Path, task: str, *, text_field: str | None = None) -> list[Text]:
    """As the task's command reads them. One text file holds a text a line; in a folder, each file is a text."""
    texts: list[Text] = []
    size = 0
    for source in find_inputs([str(path)], kind=None, encoding=None, has_fields=False):
        lines = source.kind == "text" and task != "linebreaks" and not path.is_dir()
        for item in read(source, ReadOptions(task=task, lines=lines, text_field=text_field, in_row_order=False)):
            if isinstance(item, Failure):
                raise UsageError(f"can't read the corpus: {item}")
            # Peers take strings, so only lines stay a list.
            texts.append(item.text if task == "linebreaks" else joined(item.text))
            size += characters(item.text)
            if size >= MAX_CHARACTERS:
                log.info("%s: reading only the first %d million characters", path, size // 10**6)
                return texts
    return texts
