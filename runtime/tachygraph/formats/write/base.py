"""What a writer is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from tachygraph.bundle import Bundle
from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.showing import harmless
from tachygraph.results import Row


@dataclass(frozen=True, kw_only=True)
class Writer(ABC):
    """Each document's bytes depend on it alone, so any process can write them and a resumed run can append them."""

    bundle: Bundle
    cited: bool = False
    """Some input is XML, so finds have places in an edition."""
    scores: bool = False
    """`embed` was asked for bits per character."""
    vectors: bool = False
    """`embed` puts its vectors into this output."""
    colours: str | None = None
    """The terminal's colour system, as Rich names it."""

    offsets: ClassVar[bool] = False
    """It gives offsets, which must count in the user's text. The others show the text that the model read."""

    @property
    def width(self) -> int:
        """Of the vectors of `embed`."""
        return self.bundle.manifest.signature.outputs["vectors"].width or 0

    def head(self) -> bytes:
        return b""

    @abstractmethod
    def document(self, document: Document, result: Any) -> bytes: ...

    def failure(self, failure: Failure) -> bytes:
        """What stands in the place of a bad document."""
        return b""

    def with_rows(self, data: bytes, first: int, end: int) -> bytes:
        """A document's bytes, saying which rows of the vector file are its own."""
        return data

    def tail(self) -> bytes:
        return b""


def row(document: Document, result: Any) -> Row:
    if document.origin is None:
        return {"id": document.id, **result.row()}
    from tachygraph.formats import xml

    return xml.row(document, result)


def one_line(text: object) -> str:
    return harmless(" ".join(str(text).split()))
