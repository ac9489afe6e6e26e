"""Run historical-text models without torch."""

from tachygraph.errors import (
    BackendError,
    BundleError,
    CancelledError,
    DocumentError,
    ExportError,
    TachygraphError,
    UsageError,
)
from tachygraph.loading import load
from tachygraph.model import Model
from tachygraph.results import Embeddings, Entities, Linebreaks, Restoration, Sections, Span
from tachygraph.version import __version__

__all__ = [
    "BackendError",
    "BundleError",
    "CancelledError",
    "DocumentError",
    "Embeddings",
    "Entities",
    "ExportError",
    "Linebreaks",
    "Model",
    "Restoration",
    "Sections",
    "Span",
    "TachygraphError",
    "UsageError",
    "__version__",
    "load",
]
