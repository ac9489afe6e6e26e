"""Running a program can raise these errors. Users import them from `tachygraph`."""


class TachygraphError(Exception):
    """Every error that tachygraph raises on purpose derives from this class."""


class DocumentError(TachygraphError, ValueError):
    """One document can't be read or run. Others are not affected."""


class BackendError(TachygraphError):
    """A backend is not installed, has no device, or fails its probes."""


class DeviceMemoryError(BackendError):
    """A batch does not fit the device's memory."""
