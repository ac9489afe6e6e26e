"""JSON Lines: one row for each input."""

from typing import Any

import numpy as np
import orjson

from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.result import row
from tachygraph.formats.write.base import Writer

_OPTIONS = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY


class JsonLinesWriter(Writer):
    offsets = True

    def document(self, document: Document, result: Any) -> bytes:
        fields = row(document, result)
        if self.inline_vectors:
            fields["vectors"] = np.ascontiguousarray(result.vectors)
        return orjson.dumps(fields, option=_OPTIONS)

    def failure(self, failure: Failure) -> bytes:
        fields = {"id": failure.id, "error": failure.message, "path": failure.path, "line": failure.line}
        return orjson.dumps(fields, option=_OPTIONS)

    def with_rows(self, data: bytes, first: int, end: int) -> bytes:
        return b'%b,"rows":[%d,%d]}\n' % (data[:-2], first, end)
