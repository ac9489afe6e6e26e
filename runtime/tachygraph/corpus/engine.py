"""Documents through a model and a writer. The same code runs here and on each of Ray's actors."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tachygraph.corpus.reader import Checked
from tachygraph.errors import DocumentError
from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure, Item
from tachygraph.formats.read.inputs import describe
from tachygraph.formats.write.base import Writer
from tachygraph.model import Model
from tachygraph.task import Text
from tachygraph.tasks.restore import notation
from tachygraph_kernels.rows import Array


@dataclass(slots=True)
class Piece:
    """A part of the output. After any piece, a run can be stopped and resumed."""

    data: bytes
    failures: Sequence[Failure] = ()
    documents: int = 1
    vectors: Array | None = None
    """For a file of vectors."""
    path: str | None = None
    """The input, where each edition gets an output of its own."""
    result: Any = None
    """Kept until all the documents of that edition are there."""
    edition_checksum: int = 0
    """The checksum of the edition in which the result's offsets count."""
    checksum: int = 0
    """The checksum of all the input that had been read by its last document."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    options: Mapping[str, Any]
    """The task's own."""
    writer: Writer
    notation: str | None = None
    """For `restore`: "editorial", "model", or "check" to refuse editors' signs."""
    mask_brackets: bool = False
    vector_file: bool = False
    annotate: bool = False


def run(model: Model, items: Iterable[Checked], plan: Plan) -> Generator[Piece, None, None]:
    """One piece for each item."""
    waiting: deque[tuple[Item, int, notation.Edited | None]] = deque()

    def texts() -> Iterator[Text]:
        for item, checksum in items:
            edited = None
            if plan.notation and isinstance(item, Document):
                try:
                    edited = _read_notation(str(item.text), plan)
                except DocumentError as error:
                    item = _failure(item, error)
            waiting.append((item, checksum, edited))
            # A bad document passes through as an empty text, so that any number of them keep their places.
            yield "" if isinstance(item, Failure) else edited.text if edited else item.text

    for result in model.pipe(texts(), return_errors=True, **plan.options):
        item, checksum, edited = waiting.popleft()
        if isinstance(item, Document):
            try:
                if isinstance(result, DocumentError):
                    raise result
                piece = _piece(item, result, edited, plan)
            except (DocumentError, MemoryError) as error:
                item = _failure(item, error)
        if isinstance(item, Failure):
            piece = Piece(b"" if plan.annotate else plan.writer.failure(item), (item,), path=item.path)
        piece.checksum = checksum
        yield piece


def _read_notation(text: str, plan: Plan) -> notation.Edited | None:
    if plan.notation == "check":
        notation.check(text)
    return notation.read(text, mask=plan.mask_brackets) if plan.notation == "editorial" else None


def _failure(document: Document, error: Exception) -> Failure:
    return Failure(
        document.id, document.path, document.line, describe(error) if isinstance(error, MemoryError) else str(error)
    )


def _piece(document: Document, result: Any, edited: notation.Edited | None, plan: Plan) -> Piece:
    if edited and (plan.writer.offsets or plan.annotate):
        result = edited.locate(result)
    elif edited:
        document = replace(document, text=edited.text)
    if plan.annotate:
        from tachygraph.formats.write.markup import MIXED, xml

        if document.origin is None or not xml.is_edition(document):
            raise DocumentError(MIXED)
        return Piece(b"", path=document.path, result=result, edition_checksum=document.origin.checksum)
    if document.origin is not None:
        from tachygraph.formats import xml

        result = xml.settle(document, result)
    return Piece(plan.writer.document(document, result), vectors=result.vectors if plan.vector_file else None)
