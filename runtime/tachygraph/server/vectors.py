"""Embeddings on the wire: as numbers, base64 or a NumPy file."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from starlette.types import Scope

from tachygraph.formats.result import Row
from tachygraph.model import Model
from tachygraph.server.calls import RefusalError, Reply
from tachygraph.tasks.embed import Embeddings

NPY = "application/x-npy"
MAX_NPY_TEXTS = 1000
"""Their word counts travel in one header."""
BYTES_PER_VALUE = {"json": 16, "base64": 16 / 3, "npy": 4}


def accepted(scope: Scope) -> str:
    """The format that the Accept header asks for, if it puts a binary type first."""
    accept = dict(scope["headers"]).get(b"accept", b"").lower()
    return "npy" if accept.startswith((NPY.encode(), b"application/octet-stream")) else "json"


def check(form: str, texts: int, *, score: bool) -> None:
    """Refuse what the format can't hold."""
    if form == "npy" and score:
        raise RefusalError(422, "npy holds vectors alone; for scores too, use the format base64")
    if form == "npy" and texts > MAX_NPY_TEXTS:
        raise RefusalError(422, f"npy takes at most {MAX_NPY_TEXTS:,} texts; for more, use the format base64")


def attach(rows: Sequence[Row], results: Sequence[Embeddings], form: str | None) -> None:
    first = 0
    for row, result in zip(rows, results, strict=True):
        values = np.ascontiguousarray(result.vectors, "<f4")
        row["rows"] = [first, first := first + len(values)]
        row["vectors"] = base64.b64encode(values.tobytes()).decode() if form == "base64" else values


def npy(model: Model, results: Sequence[Embeddings]) -> Reply:
    """One array for all the texts, as the command line writes it."""
    file = io.BytesIO()
    np.save(file, np.concatenate([np.empty((0, _width(model)), np.float32), *(each.vectors for each in results)]))
    return Reply(file.getvalue(), NPY, headers={"x-word-counts": ",".join(str(len(each.words)) for each in results)})


def _width(model: Model) -> int:
    return model.bundle.manifest.signature.outputs["vectors"].width or 1
