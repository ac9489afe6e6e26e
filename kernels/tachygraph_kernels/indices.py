"""Describe a program's integer tensors. They stay on the host, as NumPy functions of the batch."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tachygraph_kernels.errors import DocumentError
from tachygraph_kernels.rows import BATCH, MASK, Array, Rows, offsets_of, runs


class Axis(NamedTuple):
    """An axis is a symbolic row count. It has one row for every `group` items on the batch's axis called `name`."""

    name: str
    group: int = 1

    def counts(self, rows: Rows) -> Array:
        """Return the number of rows in each sequence."""
        if self.name == BATCH:
            return np.ones(len(rows), np.int64)
        if self.group == 1:
            return rows.counts[self.name]
        whole, rest = np.divmod(rows.counts[self.name], self.group)
        if rest.any():
            raise DocumentError(f"this network runs only on rows of a multiple of {self.group} positions")
        return whole

    def offsets(self, rows: Rows) -> Array:
        """Return the first row of each sequence, followed by the total number of rows (`cu_seqlens`)."""
        return offsets_of(self.counts(rows))

    def size(self, rows: Rows) -> int:
        return rows.size(self.name) // self.group


SEQUENCES = Axis(BATCH)


@dataclass(frozen=True)
class Index:
    """An index computes one integer for each row of `axis`, as `function(rows, *arguments)`.

    Indices with the same function and arguments compare equal, so a target computes each of them once.
    """

    axis: Axis
    function: Callable[..., Array]
    arguments: tuple[Hashable, ...]

    def __call__(self, rows: Rows) -> Array:
        return self.function(rows, *self.arguments)


def _input_values(rows: Rows, name: str, axis: Axis) -> Array:
    return np.ones(axis.size(rows), np.int8) if name == MASK and name not in rows.inputs else rows.inputs[name]


def from_input(name: str, axis: Axis) -> Index:
    """Return the index that reads the graph's input `name`. A missing attention mask is all ones."""
    return Index(axis, _input_values, (name, axis))


def _column(rows: Rows, index: Index, number: int) -> Array:
    return index(rows)[:, number]


def column(index: Index, number: int) -> Index:
    """Select column `number` of an input that has several integers in each row."""
    return Index(index.axis, _column, (index, number))


def _positions(rows: Rows, axis: Axis) -> Array:
    counts = axis.counts(rows)
    return runs(0 * counts, counts)


def positions(axis: Axis) -> Index:
    """Return the index of each row's position in its sequence."""
    return Index(axis, _positions, (axis,))


def _row_numbers(rows: Rows, axis: Axis) -> Array:
    return np.arange(axis.size(rows))


def row_numbers(axis: Axis) -> Index:
    """Return the index of each row's position in the whole batch."""
    return Index(axis, _row_numbers, (axis,))


def _checked(found: Array, size: int) -> Array:
    # On a short row, argmin takes a fifth of the time of min.
    if len(found) and not 0 <= found.item(found.argmin()) <= found.item(found.argmax()) < size:
        raise DocumentError(f"an id or position is outside the network's table of {size:,}")
    return found


def _within(rows: Rows, index: Index, size: int) -> Array:
    return _checked(index(rows), size)


def within(index: Index, size: int) -> Index:
    """Add a bounds check against a table of `size` rows to `index`, because the kernels make no such check."""
    return Index(index.axis, _within, (index, size))


def _picked(rows: Rows, source: Axis, picks: Index) -> Array:
    offsets = source.offsets(rows)
    return _checked(offsets[:-1].repeat(picks.axis.counts(rows)) + picks(rows), offsets.item(-1))


def picked(source: Axis, picks: Index) -> Index:
    """Convert `picks`, which are positions within each sequence, to row numbers on the packed axis `source`."""
    return Index(picks.axis, _picked, (source, picks))


def _firsts(rows: Rows, source: Axis) -> Array:
    return source.offsets(rows)[:-1]


def firsts(source: Axis) -> Index:
    """Return the index of each sequence's first row on the axis `source`."""
    return Index(SEQUENCES, _firsts, (source,))


def _group_starts(rows: Rows, index: Index, group: int) -> Array:
    return index(rows)[::group]


def group_starts(index: Index, group: int) -> Index:
    """Keep the first of every `group` integers of `index`."""
    return Index(Axis(index.axis.name, group), _group_starts, (index, group))


def _key_counts(rows: Rows, mask: Index) -> Array:
    if MASK not in rows.inputs:
        return mask.axis.counts(rows)
    return np.add.reduceat(mask(rows), mask.axis.offsets(rows)[:-1], dtype=np.int64)


def key_counts(mask: Index) -> Index:
    """Count the keys that `mask` leaves visible in each sequence. They always come before the masked ones."""
    return Index(SEQUENCES, _key_counts, (mask,))
