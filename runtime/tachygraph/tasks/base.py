"""What a task is: pure code on either side of the network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from tachygraph.backends.base import Limits
from tachygraph.bundle import Bundle
from tachygraph.errors import DocumentError
from tachygraph.results import Result
from tachygraph.tasks.estimate import Estimate
from tachygraph.unicode import check_marks
from tachygraph_kernels.rows import Outputs, Rows

MAX_CHARACTERS = 50_000_000
"""The most that one text may have."""

Text = str | Sequence[str]
"""A text, or its pieces: words for `sections` and `embed`, one stream's lines for `linebreaks`."""

Forward = Callable[[Rows, tuple[str, ...]], Outputs]
"""Runs any number of rows through the network, and returns the named outputs."""


def as_string(text: Text) -> str:
    """Pieces are joined by spaces, and offsets refer to that."""
    return text if isinstance(text, str) else " ".join(text)


class Task(ABC):
    batch_tokens: ClassVar[Mapping[str, int]] = {"cpu": 1024, "cuda": 32768}
    takes_pieces: ClassVar[bool] = False
    iterative = False
    """It calls `forward` again at once with the same sequences, and gains much from wider batches and groups."""

    def __init__(self, bundle: Bundle, limits: Limits) -> None:
        self.manifest = bundle.manifest
        self.limits = limits

    @property
    def group_characters(self) -> int:
        """How much text `run` should get at once: enough to fill batches, and to sort rows for a padding backend."""
        return self.limits.tokens * (4 if self.limits.packed else 64)

    def check(self, text: object) -> None:
        """Raise DocumentError unless `run` can take this text."""
        name = self.manifest.task
        if self.takes_pieces and isinstance(text, list | tuple):
            try:
                text = " ".join(text)
            except TypeError as error:
                raise DocumentError(f"{name} takes a list of strings only: {error}") from None
        if not isinstance(text, str):
            pieces = " or a list of strings" if self.takes_pieces else ""
            raise DocumentError(f"{name} takes a string{pieces}, not {type(text).__name__}")
        if len(text) > MAX_CHARACTERS:
            raise DocumentError(f"the text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
        try:
            text.encode("utf-16")
        except UnicodeEncodeError as error:
            code = ord(text[error.start])
            raise DocumentError(f"the text has a lone surrogate, U+{code:04X}, at character {error.start}") from None
        check_marks(text)

    @abstractmethod
    def run(self, texts: Sequence[Any], forward: Forward, options: Any) -> Sequence[Result]:
        """One result per text. Called from many threads at once, and may call `forward` many times.

        Raises DocumentError if any text can't be run; the caller then finds out which.
        """

    @abstractmethod
    def estimate(self, texts: Sequence[Any], options: Any) -> Estimate:
        """What `run` would cost. It takes one quick pass over the texts, and leaves their faults for `run` to find."""

    def revise(self, estimate: Estimate, texts: Sequence[Any], results: Sequence[Any]) -> Estimate:
        """Correct an estimate once the results are known, if only the network could tell their size."""
        return estimate

    def forget(self) -> None:  # noqa: B027
        """Drop what was cached from earlier texts, so that a benchmark can't profit from repeating them."""
