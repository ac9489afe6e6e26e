"""From results to the bytes of an output."""

from importlib import import_module
from pathlib import Path

from tachygraph.errors import UsageError
from tachygraph.formats.write.base import Writer
from tachygraph.options import check_choice
from tachygraph.tasks import TASKS

TERMINAL = "terminal"
_ALL = tuple(TASKS)
# Each format's module and class, and the tasks that it can hold.
_FORMATS = {
    "jsonl": ("jsonl.JsonLinesWriter", _ALL),
    "csv": ("table.CsvWriter", _ALL),
    "conll": ("plain.ConllWriter", ("sections", "entities")),
    "text": ("plain.TextWriter", ("linebreaks", "restore")),
    "tei": ("markup.TeiWriter", ("sections", "entities", "linebreaks", "restore")),
    "html": ("markup.HtmlWriter", _ALL),
    TERMINAL: ("terminal.TerminalWriter", _ALL),
}
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xml", ".tei"), "tei"),
    **dict.fromkeys((".html", ".htm"), "html"),
    ".csv": "csv",
    ".conll": "conll",
    ".txt": "text",
}


def formats_of(task: str) -> tuple[str, ...]:
    return tuple(name for name, (_, tasks) in _FORMATS.items() if task in tasks)


def choose_format(task: str, asked: str | None, output: Path | None, *, terminal: bool) -> str:
    """The one asked for, else the one that the output's name implies."""
    if asked is None and output is not None:
        asked = _SUFFIXES.get(Path(output.name.lower().removesuffix(".gz")).suffix)
        if asked is None:
            raise UsageError(f"the name {output} does not tell the format: add --format {'|'.join(formats_of(task))}")
    asked = asked or (TERMINAL if terminal else "jsonl")
    check_choice(f"the format of `{task}`", asked, formats_of(task))
    return asked


def writer_class(name: str) -> type[Writer]:
    module, _, attribute = _FORMATS[name][0].partition(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
