"""The errors that running a program can raise. Users import them from `tachygraph`."""


class TachygraphError(Exception):
    """Base of every error that tachygraph raises on purpose."""


class DocumentError(TachygraphError, ValueError):
    """One document can't be read or run. Others are not affected."""


class BackendError(TachygraphError):
    """A backend is not installed, has no device, or fails its probes."""


class DeviceMemoryError(BackendError):
    """A batch does not fit the device's memory."""
