"""Read plain text, as one document for each file or for each line."""

from collections.abc import Iterator
from typing import IO, AnyStr

from tachygraph.errors import DocumentError, UsageError
from tachygraph.formats.document import Document
from tachygraph.formats.read import base
from tachygraph.formats.read.base import TOO_LONG, Failure, Item, ReadOptions, default_id, undecodable
from tachygraph.formats.read.finding import looks_like
from tachygraph.formats.read.inputs import Input


def read(source: Input, options: ReadOptions) -> Iterator[Item]:
    name = source.name
    with source.open_text(options.encoding) as file:
        if options.lines and options.spec.lines_option is None:
            for number, line in enumerate(bounded_lines(file), 1):
                if line is None:
                    yield Failure.at(name, number, TOO_LONG)
                elif not line.isspace():
                    if number == 1:
                        _check_kind(source, line)
                    yield document(default_id(name, number), line.removesuffix("\n"), name, number, options)
            return
        text = file.read(1 << 16)
        if len(text) == 1 << 16:
            text += file.read(base.MAX_BYTES)
    if len(text) > base.MAX_BYTES:
        raise DocumentError(f"{TOO_LONG}; with --lines, each line is a document")
    _check_kind(source, text)
    if options.spec.whole_text and options.lines is None and "\n" in text.strip():
        raise UsageError(
            f"{name} has several lines. Add --lines if each is a text of its own, "
            f"or --whole if they are {options.spec.whole_text}"
        )
    yield document(name, text.rstrip(), name, None, options)


def document(name: str | int, text: str, path: str | None, line: int | None, options: ReadOptions) -> Item:
    if complaint := undecodable(text, options):
        first_bad = next(number for number, each in enumerate(text.split("\n"), 1) if undecodable(each, options))
        return Failure(name, path, line or (first_bad if path else None), complaint)
    return Document(name, text, path, line)


def bounded_lines(file: IO[AnyStr]) -> Iterator[AnyStr | None]:
    """Yield each line, or None for one past the limit, which is never held whole."""
    readline, limit = file.readline, base.MAX_BYTES
    while line := readline(limit):
        if len(line) < limit or line[-1:] in ("\n", b"\n"):
            yield line
        else:
            yield None
            while (line := readline(1 << 20)) and line[-1:] not in ("\n", b"\n"):
                pass


def _check_kind(source: Input, text: str) -> None:
    if not source.declared and (kind := looks_like(text[:4096])) != "text":
        raise DocumentError(f"this looks like {kind.upper()}, not plain text: add --input-format {kind} (or text)")
