"""Embeddings on the wire: as numbers, base64 or a NumPy file, and within the reply limit."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from starlette.types import Scope

from tachygraph.model import Model
from tachygraph.results import Embeddings, Row
from tachygraph.server.calls import RefusalError, Reply
from tachygraph.tasks.base import Text

NPY = "application/x-npy"
MAX_NPY_TEXTS = 1000
"""Their word counts travel in one header."""
_BYTES_PER_VALUE = {"json": 16, "base64": 16 / 3, "npy": 4, "html": 4}
_BYTES_PER_WORD = {"json": 64, "base64": 64, "npy": 0, "html": 256}


def accepted(scope: Scope) -> str:
    """The format that the Accept header asks for, if it puts a binary type first."""
    accept = dict(scope["headers"]).get(b"accept", b"").lower()
    return "npy" if accept.startswith((NPY.encode(), b"application/octet-stream")) else "json"


def check(model: Model, texts: Sequence[Text], form: str, *, score: bool, limit: int) -> int:
    """Refuse, before any work, what can't be sent. Returns the bytes of the vectors."""
    from tachygraph.tasks.embed import count_words

    if form == "npy" and score:
        raise RefusalError(422, "npy holds vectors alone; for scores too, use the format base64")
    if form == "npy" and len(texts) > MAX_NPY_TEXTS:
        raise RefusalError(422, f"npy takes at most {MAX_NPY_TEXTS:,} texts; for more, use the format base64")
    # One count for all the strings is quickest. A lone surrogate is left for the model to report, with its place.
    strings = " ".join(text for text in texts if isinstance(text, str)).encode(errors="replace").decode()
    words = count_words(strings) + sum(count_words(text) for text in texts if not isinstance(text, str))
    width = _width(model)
    each = width * _BYTES_PER_VALUE[form] + _BYTES_PER_WORD[form]
    if words * each > limit:
        advice = "send fewer at once" + (", or use the format npy" if form == "json" else "")
        raise RefusalError(
            413,
            f"the reply limit of {limit:,} bytes holds {int(limit // each):,} words as {form}, not {words:,}: {advice}",
        )
    return words * width * 4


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
