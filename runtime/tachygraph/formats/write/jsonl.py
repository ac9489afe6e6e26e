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
_NEXT, _PROBABILITY = f',"{NEXT_FIELD}":'.encode(), f',"{PROBABILITY_FIELD}":'.encode()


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
    dumps, ids = orjson.dumps, run.ids
    pieces = [b"", _NEXT, b'""', _PROBABILITY, b"null", b"}\n"] * len(run.rows)
    pieces[::6] = [each.strip()[:-1] for each in run.rows]
    for line, nonbreaking, probability, _ in result.breaks:
        pieces[6 * line - 2] = dumps(probability)
        if nonbreaking:
            pieces[6 * line - 4] = dumps(ids[line])
    return b"".join(pieces)
