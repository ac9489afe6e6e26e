"""Reading the corpus that is timed."""

import logging
from pathlib import Path

from tachygraph.errors import UsageError
from tachygraph.formats.read import read
from tachygraph.formats.read.base import Failure, ReadOptions
from tachygraph.formats.read.finding import find_inputs
from tachygraph.task import Text
from tachygraph.tasks import TASKS

log = logging.getLogger("tachygraph")

MAX_CHARACTERS = 20_000_000


def characters(text: Text) -> int:
    """Return the length of a string, or of a list of words or lines with a separator after each."""
    return len(text) if isinstance(text, str) else sum(len(piece) + 1 for piece in text)


def joined(text: Text, separator: str = " ") -> str:
    return text if isinstance(text, str) else separator.join(text)


def read_texts(path: Path, task: str, *, keep_lines: bool = False, text_field: str | None = None) -> list[Text]:
    """Read a corpus as the task's command would. A lone text file has a text on each line; a folder, in each file.

    `keep_lines` is for a task that takes lists of lines. It reads a text file whole, and does not join lists into
    strings. `text_field` names the field of a row that holds the text.
    """
    texts: list[Text] = []
    size = 0
    for source in find_inputs([str(path)], kind=None, encoding=None, has_fields=False):
        lines = source.kind == "text" and not keep_lines and not path.is_dir()
        options = ReadOptions(spec=TASKS[task], lines=lines, text_field=text_field, in_row_order=False)
        for item in read(source, options):
            if isinstance(item, Failure):
                raise UsageError(f"can't read the corpus: {item}")
            texts.append(item.text if keep_lines else joined(item.text))
            size += characters(item.text)
            if size >= MAX_CHARACTERS:
                log.info("%s: reading only the first %d million characters", path, size // 10**6)
                return texts
    return texts
