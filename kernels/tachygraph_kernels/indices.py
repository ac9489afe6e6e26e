"""A program's integer tensors. They stay on the host, as NumPy functions of the batch."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tachygraph_kernels.errors import DocumentError
from tachygraph_kernels.rows import BATCH, MASK, Array, Rows, offsets_of, runs


class Axis(NamedTuple):
    """A symbolic row count: one row for every `group` items on the batch's axis of this name."""

    name: str
    group: int = 1

    def counts(self, rows: Rows) -> Array:
        """The number of rows that each sequence has."""
        if self.name == BATCH:
            return np.ones(len(rows), np.int64)
        if self.group == 1:
            return rows.counts[self.name]
        whole, rest = np.divmod(rows.counts[self.name], self.group)
        if rest.any():
            raise DocumentError(f"this network runs only on rows of a multiple of {self.group} positions")
        return whole

    def offsets(self, rows: Rows) -> Array:
        """The first row of each sequence, and the end of the last (`cu_seqlens`)."""
        return offsets_of(self.counts(rows))

    def size(self, rows: Rows) -> int:
        return rows.size(self.name) // self.group


SEQUENCES = Axis(BATCH)


@dataclass(frozen=True)
class Index:
    """One integer for each row of `axis`. Indices that are made alike are equal, so a target computes each once."""

    axis: Axis
    function: Callable[..., Array]
    arguments: tuple[Hashable, ...]

    def __call__(self, rows: Rows) -> Array:
        return self.function(rows, *self.arguments)


def _given(rows: Rows, name: str, axis: Axis) -> Array:
    return np.ones(axis.size(rows), np.int8) if name == MASK and name not in rows.inputs else rows.inputs[name]


def given(name: str, axis: Axis) -> Index:
    """An input of the graph."""
    return Index(axis, _given, (name, axis))


def _column(rows: Rows, index: Index, number: int) -> Array:
    return index(rows)[:, number]


def column(index: Index, number: int) -> Index:
    """One column of an input that has several integers in each row."""
    return Index(index.axis, _column, (index, number))


def _positions(rows: Rows, axis: Axis) -> Array:
    counts = axis.counts(rows)
    return runs(0 * counts, counts)


def positions(axis: Axis) -> Index:
    """Each row's position in its sequence."""
    return Index(axis, _positions, (axis,))


def _row_numbers(rows: Rows, axis: Axis) -> Array:
    return np.arange(axis.size(rows))


def row_numbers(axis: Axis) -> Index:
    """Each row's position in the whole batch."""
    return Index(axis, _row_numbers, (axis,))


def _checked(found: Array, size: int) -> Array:
    # On a short row, argmin takes a fifth of the time of min.
    if len(found) and not 0 <= found.item(found.argmin()) <= found.item(found.argmax()) < size:
        raise DocumentError(f"an id or position is outside the network's table of {size:,}")
    return found


def _within(rows: Rows, index: Index, size: int) -> Array:
    return _checked(index(rows), size)


def within(index: Index, size: int) -> Index:
    """The index, refused if it leaves a table of `size` rows, where a kernel would read whatever lies there."""
    return Index(index.axis, _within, (index, size))


def _picked(rows: Rows, source: Axis, picks: Index) -> Array:
    offsets = source.offsets(rows)
    return _checked(offsets[:-1].repeat(picks.axis.counts(rows)) + picks(rows), offsets.item(-1))


def picked(source: Axis, picks: Index) -> Index:
    """The rows of `source` that `picks` names by their positions in their own sequences."""
    return Index(picks.axis, _picked, (source, picks))


def _firsts(rows: Rows, source: Axis) -> Array:
    return source.offsets(rows)[:-1]


def firsts(source: Axis) -> Index:
    """The first row of each sequence."""
    return Index(SEQUENCES, _firsts, (source,))


def _group_starts(rows: Rows, index: Index, group: int) -> Array:
    return index(rows)[::group]


def group_starts(index: Index, group: int) -> Index:
    """The first integer of each group."""
    return Index(Axis(index.axis.name, group), _group_starts, (index, group))


def _key_counts(rows: Rows, mask: Index) -> Array:
    if MASK not in rows.inputs:
        return mask.axis.counts(rows)
    return np.add.reduceat(mask(rows), mask.axis.offsets(rows)[:-1], dtype=np.int64)


def key_counts(mask: Index) -> Index:
    """How many of each sequence's rows, from its first, can be attended to."""
    return Index(SEQUENCES, _key_counts, (mask,))
