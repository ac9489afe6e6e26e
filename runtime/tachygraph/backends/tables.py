"""Large embedding tables, of which little is in memory at a time."""

import math
import mmap

import numpy as np

from tachygraph.bundle import WEIGHTS, Bundle

_RELEASE_TOKENS = 256


class Tables:
    """Reading a row maps the pages around it, so over a corpus a whole table would become resident.

    The pages are given back as we go. The system keeps them cached while it has room, so they return cheaply.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.arrays = {}
        self._map: mmap.mmap | None = None
        self._tokens = 0
        if bundle.manifest.tables and hasattr(mmap, "MADV_DONTNEED"):
            with (bundle.path / WEIGHTS).open("rb") as file:
                self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            for name, table in bundle.manifest.tables.items():
                values = np.frombuffer(self._map, np.float32, math.prod(table["shape"]), table["offset"])
                self.arrays[name] = values.reshape(table["shape"])

    def used(self, tokens: int) -> None:
        self._tokens += tokens
        if self._map and self._tokens >= _RELEASE_TOKENS:
            self._tokens = 0
            self._map.madvise(mmap.MADV_DONTNEED)
