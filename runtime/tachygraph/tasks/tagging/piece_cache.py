"""A cache from pieces of text to their tokens.

Many pieces are looked up in NumPy, so that none becomes a Python object. For a few, a dict has the lower fixed cost.
"""

import threading
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from tachygraph_kernels.rows import Array, lengths_of, offsets_of, runs

Encode = Callable[[Array, Array], tuple[Array, Array]]
"""Takes the code points and bounds of pieces. Returns each piece's number of tokens, and a table of the tokens."""

MAX_CHARACTERS = 2_000_000
MANY = 2048
"""A call with at least this many characters takes the vectorised path."""
_SLOT_BITS = 21
_BASE = 0x9E3779B97F4A7C15
_PERIOD = 1 << 18
_NEW_AT_ONCE = 1 << 15
_CODE, _CODE_END, _TOKEN, _TOKEN_END = range(4)


@cache
def _powers(exponent: int) -> Array:
    return np.full(_PERIOD, pow(_BASE, exponent, 1 << 64), np.uint64).cumprod()


def _hashes(codes: Array, bounds: Array) -> Array:
    """Hash each piece with a polynomial, from prefix sums. A piece across the period's end merely misses the cache."""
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
            bounds, tokens = bounds + self.characters, offsets_of(counts) + self._tokens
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


def _cut(values: Array, bounds: Array) -> list[bytes]:
    data = values.tobytes()
    return [data[start:end] for start, end in pairwise((bounds * values[:1].nbytes).tolist())]


class PieceCache:
    def __init__(self, columns: int, encode: Encode) -> None:
        self._columns, self._encode = columns, encode
        self.clear()

    def clear(self) -> None:
        self._store: _Store | None = None
        self._known: dict[bytes, bytes] = {}
        self._known_characters = 0

    def tokens(self, codes: Array, bounds: Array) -> tuple[Array, Array]:
        """Return what `encode` gives, in 32 bits, for pieces that lie end to end and fill `codes`."""
        return self._few(codes, bounds) if len(codes) < MANY else self._many(codes, bounds)

    def _few(self, codes: Array, bounds: Array) -> tuple[Array, Array]:
        known, pieces = self._known, _cut(codes, bounds)
        if new := [piece for piece in dict.fromkeys(pieces) if piece not in known]:
            own = np.frombuffer(b"".join(new), np.uint32)
            counts, table = self._encode(own, offsets_of(lengths_of(new) // own.itemsize))
            known.update(zip(new, _cut(table, offsets_of(counts)), strict=True))
            self._known_characters += len(own)
            # The table is replaced and never emptied, so readers need no lock.
            if self._known_characters > MAX_CHARACTERS // 8:
                self._known, self._known_characters = {}, 0
        found = list(map(known.__getitem__, pieces))
        table = np.frombuffer(bytearray().join(found), np.int32).reshape(-1, self._columns)
        return lengths_of(found) // (table.itemsize * self._columns), table

    def _many(self, codes: Array, bounds: Array) -> tuple[Array, Array]:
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
                own = codes.take(runs(bounds[some], lengths[some])), offsets_of(lengths[some])
                added.append(store.add(hashes[some], *own, *self._encode(*own)))
            entries[absent] = np.concatenate(added)[twins]
            if store.characters > MAX_CHARACTERS and store is self._store:
                self._store = None
        places = store.places.take(entries, axis=0).T
        same = np.array_equal(places[_CODE_END] - places[_CODE], lengths)
        if not (same and np.array_equal(store.codes.take(runs(places[_CODE], lengths)), codes)):
            return self._encode(codes, bounds)  # Two pieces share a hash.
        counts = places[_TOKEN_END] - places[_TOKEN]
        return counts, store.table.take(runs(places[_TOKEN], counts), axis=0)
