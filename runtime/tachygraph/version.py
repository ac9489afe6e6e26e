"""The release of tachygraph."""

__version__ = "0.3.0"
