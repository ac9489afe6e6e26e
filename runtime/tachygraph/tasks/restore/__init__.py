"""Restoring lost letters, and dating and placing a text."""

from tachygraph.tasks.restore.task import RestoreTask

__all__ = ["RestoreTask"]
