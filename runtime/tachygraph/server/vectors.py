"""A reply carries vectors as JSON numbers, as base64, or as a NumPy file."""

import base64
import io
from collections.abc import Iterator, Sequence

import numpy as np
import orjson
from starlette.responses import Response
from starlette.types import Scope

from tachygraph.corpus.engine import Piece
from tachygraph.formats.write.base import Writer
from tachygraph.options import Options
from tachygraph.server.calls import RefusalError
from tachygraph.spec import VectorSpec

NPY = "application/x-npy"
MAX_NPY_TEXTS = 1000
"""The most texts in an npy reply, whose word counts must all fit one header."""
BYTES_PER_VALUE = {"json": 16, "base64": 16 / 3, "npy": 4}


def accepted(scope: Scope) -> str:
    """Return npy if the Accept header puts a binary type first, and json otherwise."""
    accept = dict(scope["headers"]).get(b"accept", b"").lower()
    return "npy" if accept.startswith((NPY.encode(), b"application/octet-stream")) else "json"


def check(form: str, texts: int, spec: VectorSpec, options: Options) -> None:
    """Refuse a number of texts, or options, whose results the format can't hold."""
    if form == "npy" and not spec.wanted(options):
        raise RefusalError(422, f"npy holds vectors alone; for {spec.replaced_by}s too, use the format base64")
    if form == "npy" and texts > MAX_NPY_TEXTS:
        raise RefusalError(422, f"npy takes at most {MAX_NPY_TEXTS:,} texts; for more, use the format base64")


def attach(pieces: Sequence[Piece], writer: Writer, form: str) -> Iterator[list[bytes]]:
    """Yield each piece's row, in parts, with two more fields: `rows`, as in a vector file's index, and `vectors`."""
    end = 0
    for piece in pieces:
        values = np.ascontiguousarray(piece.vectors, "<f4")
        line = writer.with_rows(piece.data, end, end := end + len(values))
        content = base64.b64encode(values.tobytes()).decode() if form == "base64" else values
        yield [line[:-2], b',"vectors":', orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), b"}"]


def npy(pieces: Sequence[Piece], width: int) -> Response:
    """Reply with one array for all the pieces, as the command line writes it."""
    file, arrays = io.BytesIO(), [np.asarray(each.vectors) for each in pieces]
    np.save(file, np.concatenate([np.empty((0, width), np.float32), *arrays]))
    counts = ",".join(str(len(each)) for each in arrays)
    return Response(file.getvalue(), media_type=NPY, headers={"x-word-counts": counts})
