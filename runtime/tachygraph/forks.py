"""A model in a forked process, as under `multiprocessing` or a server that loads before it starts its workers."""

import ctypes
import os
from collections.abc import Callable
from typing import Any
from weakref import WeakMethod

from tachygraph.backends.base import Backend, Settings
from tachygraph.errors import BackendError
from tachygraph_kernels.rows import Outputs, Rows


def after_fork(method: Callable[[], None]) -> None:
    """Call a bound method in each forked child, for as long as its object lives."""
    if hasattr(os, "register_at_fork"):
        reference = WeakMethod(method)
        os.register_at_fork(after_in_child=lambda: (alive := reference()) and alive())


class ForkedBackend:
    """Stands in for a backend whose threads stayed in the parent process, and restarts it at first use."""

    def __init__(self, inherited: Any, settings: Settings) -> None:
        # Freeing it, even at exit, would wait for those threads for ever.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
        self.name, self.limits, self.identity = inherited.name, inherited.limits, inherited.identity
        self._inherited, self._settings = inherited, settings
        self._own: Backend | None = None

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        if self._settings.gpu is not None:
            raise BackendError('CUDA does not survive a fork: start processes with "spawn", and load the model in each')
        own = self._own = self._own or self._inherited.restarted()
        return own.run(rows, outputs)

    def close(self) -> None:
        if self._own:
            self._own.close()
