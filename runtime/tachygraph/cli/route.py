"""From a request to its inputs and the kind of its output. All of it is checked before a model is loaded."""

import sys
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tachygraph.cli.request import Request
from tachygraph.corpus import destination
from tachygraph.corpus.earlier import without_outputs
from tachygraph.errors import UsageError
from tachygraph.formats.read import read
from tachygraph.formats.read.base import Failure, ReadOptions
from tachygraph.formats.read.finding import KINDS, find_inputs, literal_inputs
from tachygraph.formats.read.inputs import Input
from tachygraph.formats.write import choose_format
from tachygraph.options import check_choice


@dataclass(frozen=True, kw_only=True)
class Route:
    inputs: list[Input]
    reading: ReadOptions
    format: str
    path: Path | None
    """The file or folder that gets its name when the run is complete."""
    device: Path | None
    """A pipe or device that is written in place of standard output."""
    vector_file: bool
    annotate: bool = False
    """The results go into the users' own editions."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Each edition's place, if the output is a folder."""


def find_route(task: str, request: Request) -> Route:
    reading = ReadOptions(
        task=task,
        encoding=request.encoding,
        lines=request.lines,
        text_field=request.text_field,
        id_field=request.id_field,
        quoting=request.quoting,
        separate_pages=request.separate_pages,
    )
    output = None if request.output == "-" else Path(request.output)
    vector_file = output is not None and output.suffix.lower() == ".npy"
    if vector_file and (task != "embed" or request.format not in (None, "jsonl")):
        raise UsageError(f"{output} can hold only the vectors of `embed`, whose index is jsonl")
    device = output if output and destination.is_stream(output) and not vector_file else None
    path = output.resolve() if output and not device else None
    to_stdout = output is None or vector_file
    if path and request.format is None and destination.is_folder(request.output):
        raise UsageError(f"{output} is a folder: name a file, or add --format tei for annotated copies of editions")
    format = choose_format(
        task, request.format, None if to_stdout or device else output, terminal=to_stdout and sys.stdout.isatty()
    )
    if request.resume and (path is None or request.restart):
        raise UsageError("--resume needs the -o of the stopped run, and can't go with --restart")

    inputs = without_outputs(_inputs(request))
    if request.resume and not all(each.repeatable for each in inputs):
        raise UsageError("--resume needs files: nothing shows that a pipe gives the same text as before")
    destination.protect(inputs, [device or 1])
    if path:
        destination.protect_output(inputs, path)
    reading = replace(reading, in_row_order=format in ("jsonl", "csv"))
    if task == "restore" and request.lines is None:
        for source in inputs:  # the reader asks for --lines or --whole: better now than after an hour's work
            if source.kind == "text" and source.path:
                deque(read(source, reading), 0)
    if path and path.is_file() and (request.text_field or request.id_field):
        _check_fields(inputs, reading, path)

    route = Route(inputs=inputs, reading=reading, format=format, path=path, device=device, vector_file=vector_file)
    if format == "tei":
        route = _with_editions(route)
    if destination.is_folder(request.output) and not route.names:
        raise UsageError(f"{output} is a folder, which only annotated TEI editions need: name a file")
    return route


def _inputs(request: Request) -> list[Input]:
    if request.text is not None:
        if request.files:
            raise UsageError(f"give files or --text, not both. Is the text before {request.files[0]!r} in quotes?")
        return literal_inputs(request.text)
    if not request.files and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("nothing to read: name files or folders, give --text, or pipe text in")
    if request.input_format is not None:
        check_choice("--input-format", request.input_format, KINDS)
    has_fields = bool(request.text_field or request.id_field)
    return find_inputs(
        request.files or ["-"], kind=request.input_format, encoding=request.encoding, has_fields=has_fields
    )


def _check_fields(inputs: list[Input], reading: ReadOptions, output: Path) -> None:
    """Keep an earlier output from a mistyped field that spoils every row, but not the files of other kinds."""
    tables = [each for each in inputs if each.kind in ("jsonl", "csv", "tsv")]
    if len(tables) < len(inputs) and all(each.path for each in tables):
        rows = (item for each in tables for item in read(each, reading))
        if isinstance(first := next(rows, None), Failure) and all(isinstance(row, Failure) for row in rows):
            raise UsageError(f"no row can be read, so {output} is left as it is. {first}")


def _with_editions(route: Route) -> Route:
    from tachygraph.corpus.editions import are_editions

    if not are_editions(route.inputs, route.reading):
        return route
    path = route.path
    names_file = path is None or (not path.is_dir() and path.suffix.lower() in (".xml", ".tei", ".gz"))
    if path is None or names_file or path.is_file():
        if sum(each.kind == "xml" for each in route.inputs) > 1:
            raise UsageError("each edition is annotated in a file of its own: give -o a folder, with --format tei")
        return replace(route, annotate=True)
    return replace(route, annotate=True, names=destination.edition_names(route.inputs, path))
