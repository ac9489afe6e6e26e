"""JSON Lines: one row for each input."""

from typing import Any

import numpy as np
import orjson

from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.read.line_rows import NEXT_FIELD, PROBABILITY_FIELD, Run
from tachygraph.formats.write.base import Writer, row
from tachygraph.results import Linebreaks

_OPTIONS = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
_LINE_ROW = f'%b,"{NEXT_FIELD}":%b,"{PROBABILITY_FIELD}":%b}}\n'.encode()


class JsonLinesWriter(Writer):
    offsets = True

    def document(self, document: Document, result: Any) -> bytes:
        if type(document) is Run:
            return _line_rows(document, result)
        fields = row(document, result)
        if self.vectors:
            fields["vectors"] = np.ascontiguousarray(result.vectors)
        return orjson.dumps(fields, option=_OPTIONS)

    def failure(self, failure: Failure) -> bytes:
        fields = {"id": failure.id, "error": failure.message, "path": failure.path, "line": failure.line}
        return orjson.dumps(fields, option=_OPTIONS)

    def with_rows(self, data: bytes, first: int, end: int) -> bytes:
        return b'%b,"rows":[%d,%d]}\n' % (data[:-2], first, end)


def _line_rows(run: Run, result: Linebreaks) -> bytes:
    """Our two fields are appended to each row's own bytes, so that nothing else in it can change."""
    dumps, rows = orjson.dumps, run.rows
    following, probabilities = [b'""'] * len(rows), [b"null"] * len(rows)
    for line, nonbreaking, probability, _ in result.breaks:
        probabilities[line - 1] = dumps(probability)
        if nonbreaking:
            following[line - 1] = dumps(run.ids[line])
    opened = [each.strip()[:-1] for each in rows]
    return b"".join(map(_LINE_ROW.__mod__, zip(opened, following, probabilities, strict=True)))
