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
from tachygraph.model import Model, load
from tachygraph.results import Embeddings, Entities, Linebreaks, Restoration, Sections, Span

__version__ = "0.3.0"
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
    "load",
]
