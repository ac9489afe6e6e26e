"""A cache from pieces of text to their tokens, looked up in NumPy so that no piece becomes a Python string."""

import threading
from collections.abc import Callable
from functools import cache

import numpy as np

from tachygraph.rows import Array, edges, runs

Encode = Callable[[Array, Array], tuple[Array, Array]]
"""From pieces' code points and bounds to each one's number of tokens, and the table of those."""

MAX_CHARACTERS = 2_000_000
_SLOT_BITS = 21
_BASE = 0x9E3779B97F4A7C15
_PERIOD = 1 << 18
_NEW_AT_ONCE = 1 << 15
_CODE, _CODE_END, _TOKEN, _TOKEN_END = range(4)


@cache
def _powers(exponent: int) -> Array:
    return np.full(_PERIOD, pow(_BASE, exponent, 1 << 64), np.uint64).cumprod()


def _hashes(codes: Array, bounds: Array) -> Array:
    """A polynomial hash of each piece, from prefix sums. A piece across the period's end merely misses the cache."""
    sums = np.zeros(len(codes) + 1, np.uint64)
    for first in range(0, len(codes), _PERIOD):
        block = codes[first : first + _PERIOD]
        np.multiply(block, _powers(1)[: len(block)], out=sums[first + 1 : first + 1 + _PERIOD])
    sums = sums.cumsum(out=sums).take(bounds)
    shifted = (sums[1:] - sums[:-1]) * _powers(-1).take(bounds[:-1] & (_PERIOD - 1))
    return (shifted + ((bounds[1:] - bounds[:-1]).astype(np.uint64) << 21)) * np.uint64(_BASE)


def _put(array: Array, at: int, values: Array) -> Array:
    if at + len(values) > len(array):
        array, old = np.empty((2 * (at + len(values)), *array.shape[1:]), array.dtype), array
        array[:at] = old[:at]
    array[at : at + len(values)] = values
    return array


class _Store:
    """Entry 0 is the empty piece. Entries are only added, and whole before a slot names them: readers need no lock."""

    def __init__(self, columns: int) -> None:
        self.slots = np.zeros(1 << _SLOT_BITS, np.int32)
        self.hashes = np.zeros(1, np.uint64)
        self.places = np.zeros((1, 4), np.int32)
        self.codes = np.empty(0, np.uint32)
        self.table = np.empty((0, columns), np.int32)
        self.characters = 0
        self._entries, self._tokens = 1, 0
        self._lock = threading.Lock()

    def add(self, hashes: Array, codes: Array, bounds: Array, counts: Array, table: Array) -> Array:
        with self._lock:
            bounds, tokens = bounds + self.characters, edges(counts) + self._tokens
            self.codes = _put(self.codes, self.characters, codes)
            self.table = _put(self.table, self._tokens, table)
            self.hashes = _put(self.hashes, self._entries, hashes)
            self.places = _put(
                self.places, self._entries, np.stack([bounds[:-1], bounds[1:], tokens[:-1], tokens[1:]], 1)
            )
            entries = np.arange(self._entries, self._entries + len(hashes))
            self.characters, self._tokens, self._entries = int(bounds[-1]), int(tokens[-1]), int(entries[-1]) + 1
            self.slots[hashes >> (64 - _SLOT_BITS)] = entries
        return entries


class PieceCache:
    def __init__(self, columns: int, encode: Encode) -> None:
        self._columns, self._encode = columns, encode
        self._store: _Store | None = None

    def clear(self) -> None:
        self._store = None

    def tokens(self, codes: Array, bounds: Array) -> tuple[Array, Array]:
        """What `encode` gives for pieces that lie end to end and fill `codes`."""
        store = self._store = self._store or _Store(self._columns)
        hashes, lengths = _hashes(codes, bounds), bounds[1:] - bounds[:-1]
        entries = store.slots.take((hashes >> (64 - _SLOT_BITS)).view(np.int64))
        (absent,) = (store.hashes.take(entries) != hashes).nonzero()
        if len(absent):
            distinct, twins = np.unique(hashes[absent], return_inverse=True)
            new, added = np.empty(len(distinct), np.int64), []
            new[twins] = absent
            for first in range(0, len(new), _NEW_AT_ONCE):
                some = new[first : first + _NEW_AT_ONCE]
                own = codes.take(runs(bounds[some], lengths[some])), edges(lengths[some])
                added.append(store.add(hashes[some], *own, *self._encode(*own)))
            entries[absent] = np.concatenate(added)[twins]
            if store.characters > MAX_CHARACTERS and store is self._store:
                self.clear()
        places = store.places.take(entries, axis=0).T
        same = np.array_equal(places[_CODE_END] - places[_CODE], lengths)
        if not (same and np.array_equal(store.codes.take(runs(places[_CODE], lengths)), codes)):
            return self._encode(codes, bounds)  # two pieces share a hash
        counts = places[_TOKEN_END] - places[_TOKEN]
        return counts, store.table.take(runs(places[_TOKEN], counts), axis=0)
