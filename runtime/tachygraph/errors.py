"""Errors whose message is written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class TachygraphError(Exception):
    """Base of every error that tachygraph raises on purpose."""


class UsageError(TachygraphError, ValueError):
    """An option or argument is wrong, whatever the text."""


class DocumentError(TachygraphError, ValueError):
    """One document can't be read or run. Others are not affected."""


class BundleError(TachygraphError):
    """A bundle is missing, damaged or made for another task."""


class BackendError(TachygraphError):
    """A backend is not installed, has no device, or fails its probes."""


class DeviceMemoryError(BackendError):
    """A batch does not fit the device's memory."""


class ExportError(TachygraphError):
    """A checkpoint can't be read, or its export does not equal it."""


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
