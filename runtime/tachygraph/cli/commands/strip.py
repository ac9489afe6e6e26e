"""`tachygraph strip`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tachygraph.cli.request import Encoding
from tachygraph.errors import DocumentError, UsageError


def strip(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An annotated TEI file, or - for standard input.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write here.")] = None,
    encoding: Encoding = None,
) -> None:
    """Remove all that tachygraph added to a TEI file, giving back the original."""
    from tachygraph.corpus import destination, outputs
    from tachygraph.formats import xml
    from tachygraph.formats.read.finding import find_inputs
    from tachygraph.formats.read.inputs import READ_ERRORS, describe

    if Path(file).is_dir():
        raise UsageError(f"{file} is a folder, and strip takes one file")
    (source,) = find_inputs([file], kind="xml", encoding=encoding, has_fields=False)
    destination.protect([source], destination.files_of(output) if output else [1])
    try:
        data = xml.strip(source.read(xml.MAX_BYTES), encoding=encoding)
    except (DocumentError, *READ_ERRORS) as error:
        raise DocumentError(f"{source.name}: {describe(error)}") from error
    target: outputs.Output
    if output is None or destination.is_stream(output):
        target = outputs.Stream(output.open("ab") if output else sys.stdout.buffer, styled=False)
    else:
        target = outputs.File(output.resolve())
    target.open([])
    target.write(data)
    target.finish()


def register(app: typer.Typer) -> None:
    app.command()(strip)
