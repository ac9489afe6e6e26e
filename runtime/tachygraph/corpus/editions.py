"""This module writes results into the users' own TEI files."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from tachygraph.bundle import Bundle
from tachygraph.corpus.engine import Piece
from tachygraph.corpus.reader import Reader, weight
from tachygraph.errors import DocumentError
from tachygraph.formats import xml
from tachygraph.formats.read import read
from tachygraph.formats.read.base import Failure, ReadOptions
from tachygraph.formats.read.inputs import READ_ERRORS, Input, describe
from tachygraph.formats.read.watched import CHANGED
from tachygraph.formats.write.tei import model_name

log = logging.getLogger("tachygraph")


def are_editions(inputs: Sequence[Input], options: ReadOptions) -> bool:
    """Tell from the first readable XML file whether the inputs are TEI editions. Broken files alone count as such."""
    files = [source for source in inputs if source.kind == "xml"]
    documents = (item for source in files for item in read(source, options) if not isinstance(item, Failure))
    first = next(documents, None)
    return xml.is_edition(first) if first else len(files) == len(inputs)


def annotate(pieces: Iterable[Piece], reader: Reader, bundle: Bundle) -> Iterator[Piece]:
    """Gather the pieces of each edition's documents, and yield one piece that holds the annotated file."""
    sources = {source.name: source for source in reader.inputs}
    jobs = ((sources.get(path or ""), list(group)) for path, group in groupby(pieces, lambda piece: piece.path))
    write = partial(_annotate, options=reader.options, model=model_name(bundle))
    for piece, disagreements in reader.workers.map(write, jobs, lambda job: weight(job[0]) if job[0] else 1):
        for disagreement in disagreements:
            log.info("%s: for review: %s", piece.path, disagreement)
        yield piece


def _annotate(job: tuple[Input | None, list[Piece]], options: ReadOptions, model: str) -> tuple[Piece, list[str]]:
    source, pieces = job
    failures = [failure for piece in pieces for failure in piece.failures]
    whole = Piece(b"", failures, len(pieces), checksum=pieces[-1].checksum)
    if source and len(failures) < len(pieces):
        try:
            data = source.read(xml.MAX_BYTES)
            if any(piece.edition_checksum != source.checksum for piece in pieces if not piece.failures):
                raise DocumentError(f"{CHANGED}, so the results no longer fit its text: run it again")
            results = [piece.result for piece in pieces]
            done = xml.annotate(data, options.spec, results, model=model, encoding=options.encoding)
        except (DocumentError, *READ_ERRORS) as error:
            failures.append(Failure(source.name, source.name, None, describe(error)))
        else:
            return replace(whole, data=done.data, path=source.name), list(map(str, done.disagreements))
    return whole, []
