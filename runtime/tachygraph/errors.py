"""Errors whose message is written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from tachygraph_kernels.errors import BackendError as BackendError
from tachygraph_kernels.errors import DeviceMemoryError as DeviceMemoryError
from tachygraph_kernels.errors import DocumentError as DocumentError
from tachygraph_kernels.errors import TachygraphError as TachygraphError


class UsageError(TachygraphError, ValueError):
    """An option or argument is wrong, whatever the text."""


class BundleError(TachygraphError):
    """A bundle is missing, damaged or made for another task."""


class ExportError(TachygraphError):
    """A checkpoint can't be read, or its export does not equal it."""


class DocumentMemoryError(DocumentError, MemoryError):
    """Memory ran out for one text. The other texts of its run are not affected."""


class CancelledError(TachygraphError):
    """The model was closed, or the caller gave up on the job."""


@contextmanager
def needs_extra(extra: str, purpose: str, error: type[TachygraphError] = UsageError) -> Iterator[None]:
    """Turn a failed import into a message that names the extra to install."""
    try:
        yield
    except ImportError as cause:
        missing = cause.name or cause
        raise error(f"{purpose} needs {missing}: install tachygraph with the extra [{extra}]") from cause
