"""From an input to its documents."""

from collections.abc import Iterator
from itertools import chain

from tachygraph.errors import DocumentError
from tachygraph.formats.document import Document
from tachygraph.formats.read import line_rows, plain, records
from tachygraph.formats.read.base import Failure, Item, ReadOptions
from tachygraph.formats.read.inputs import READ_ERRORS, Input, describe


def read(source: Input, options: ReadOptions) -> Iterator[Item]:
    """Every document of one input, in order, with a Failure in the place of each that can't be read."""
    try:
        if source.kind == "literal":
            yield plain.document(int(source.name), source.data.decode(errors="surrogateescape"), None, None, options)
        elif source.kind == "text":
            yield from plain.read(source, options)
        elif source.kind == "xml":
            yield from read_xml(source, options)
        else:
            yield from _read_rows(source, options)
    except (DocumentError, *READ_ERRORS) as error:
        yield Failure(source.name, source.name, None, describe(error))


def read_xml(source: Input, options: ReadOptions) -> list[Document]:
    from tachygraph.formats import xml

    documents = xml.read(source.read(xml.MAX_BYTES), options.task, source.name, encoding=options.encoding)
    for origin in filter(None, (each.origin for each in documents)):
        origin.checksum = source.checksum
    return documents


def _read_rows(source: Input, options: ReadOptions) -> Iterator[Item]:
    if options.task != "linebreaks":
        return records.documents(records.read(source, options), source.name, options)
    rows = records.read(source, options)
    seen = []
    for record in rows:
        seen.append(record)
        if not isinstance(record, Failure):
            if line_rows.is_line(record[1], options):
                return line_rows.read(chain(seen, rows), source, options)
            break
    return records.documents(chain(seen, rows), source.name, options)
