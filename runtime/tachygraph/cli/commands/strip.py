"""The command `tachygraph strip`, which takes our markup out of a TEI file."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from tachygraph.cli.arguments import Encoding, Overwrite
from tachygraph.errors import DocumentError, UsageError


def strip(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An annotated TEI file, or - for standard input.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="Write here.", show_default=False)] = "-",
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Remove all that tachygraph added to a TEI file, giving back the original."""
    from tachygraph.corpus import destination, ledger, outputs
    from tachygraph.formats import xml
    from tachygraph.formats.read.finding import find_inputs
    from tachygraph.formats.read.inputs import READ_ERRORS, describe

    if folder := next(filter(destination.is_folder, (file, output)), None):
        raise UsageError(f"{folder} is a folder, and strip turns one file into another")
    path = None if output == "-" else Path(output)
    (source,) = find_inputs([file], kind="xml", encoding=encoding, has_fields=False)
    destination.protect([source], [path or 1])
    try:
        data = xml.strip(source.read(xml.MAX_BYTES), encoding=encoding)
    except (DocumentError, *READ_ERRORS) as error:
        raise DocumentError(f"{source.name}: {describe(error)}") from error
    with ExitStack() as stack:
        target: outputs.RunOutput
        if path is None or destination.is_stream(path):
            stream = stack.enter_context(path.open("ab")) if path else sys.stdout.buffer
            target = outputs.StreamOutput(stream, styled=False)
        else:
            path = path.resolve()
            stack.enter_context(destination.exclusive(path))
            target = outputs.FileOutput(path, ledger.sources([source], path.parent), overwrite=overwrite)
            target.partial = path.with_name(f".{path.name}.tachygraph")  # A stopped run may hold the usual name.
            stack.callback(target.tidy)
        target.open([])
        with closing(target):
            target.write(data)
            fingerprint = target.seal()
        if fingerprint:
            target.publish(fingerprint)
