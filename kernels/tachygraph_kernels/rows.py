"""Network inputs and outputs, packed: rows of different lengths lie end to end, with no padding."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Outputs = dict[str, Array]

BATCH = "batch"
LENGTH = "length"
MASK = "attention_mask"


def lengths_of(items: Sequence[Sized]) -> Array:
    return np.fromiter(map(len, items), np.int64, len(items))


def offsets_of(counts: Array) -> Array:
    """Where each run of `counts` items starts, and where the last one ends."""
    if len(counts) == 1:
        return np.array((0, counts.item()))
    result = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=result[1:])
    return result


def runs(starts: Array, counts: Array) -> Array:
    """The ranges from each start, `counts` long, end to end."""
    if len(counts) == 1:  # a lone text is in a hurry, and each NumPy call costs microseconds
        start = starts.item()
        return np.arange(start, start + counts.item())
    bounds = offsets_of(counts)
    return (starts - bounds[:-1]).repeat(counts) + np.arange(bounds[-1])


@dataclass(frozen=True, kw_only=True)
class Port:
    """An input or output of the graph.

    Its ONNX shape is [batch, axis] or [batch, axis, width]. Packed, it is [items] or [items, width].
    On the axis "batch" there is one item per row, and the ONNX shape has no second axis.
    """

    axis: str = LENGTH
    width: int | None = None
    dtype: str = "float32"
    argmax: bool = False
    """The largest value is a decision, which parity compares."""
    threshold: float | None = None
    """Being at or above this value is a decision, which parity compares."""


@dataclass(frozen=True, slots=True)
class Rows:
    """Sequences for the network.

    `counts` has each row's number of items on every axis but "batch". The mask is all ones unless `inputs` has one.
    """

    inputs: Mapping[str, Array]
    counts: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.counts[LENGTH])

    @property
    def lengths(self) -> Array:
        return self.counts[LENGTH]

    def size(self, axis: str) -> int:
        """The number of packed items on an axis."""
        if axis == BATCH:
            return len(self)
        counts = self.counts[axis]
        return counts.item() if len(counts) == 1 else int(counts.sum())


@dataclass(frozen=True)
class Signature:
    """A graph's ports, and the conversions that follow from them."""

    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    max_length: int
    """The longest row that the task sends."""

    def take(self, rows: Rows, which: Array) -> tuple[Rows, dict[str, Array | slice]]:
        """Some of the rows, and where their items lie on each axis."""
        where: dict[str, Array | slice] = {BATCH: which}
        adjacent = bool((np.diff(which) == 1).all())
        for axis, counts in rows.counts.items():
            bounds = offsets_of(counts)
            first, last = bounds[which[0]], bounds[which[-1] + 1]
            where[axis] = slice(first, last) if adjacent else runs(bounds[which], counts[which])
        inputs = {name: values[where[self.inputs[name].axis]] for name, values in rows.inputs.items()}
        return Rows(inputs, {axis: counts[which] for axis, counts in rows.counts.items()}), where

    def pad(self, rows: Rows) -> dict[str, Array]:
        """The graph's inputs, padded with zeros to the longest row."""
        filled = {axis: _filled(counts) for axis, counts in rows.counts.items()}
        feed = {}
        for name, port in self.inputs.items():
            if port.axis == BATCH:
                feed[name] = np.ascontiguousarray(rows.inputs[name], port.dtype)
            else:
                feed[name] = np.zeros(filled[port.axis].shape + ((port.width,) if port.width else ()), port.dtype)
                feed[name][filled[port.axis]] = rows.inputs.get(name, 1) if name == MASK else rows.inputs[name]
        return feed

    def unpad(self, rows: Rows, padded: Mapping[str, Array]) -> Outputs:
        """The graph's outputs, packed."""
        outputs = {}
        for name, values in padded.items():
            port = self.outputs[name]
            packed = values if port.axis == BATCH else values[_filled(rows.counts[port.axis])]
            outputs[name] = packed.reshape(-1, *([port.width] if port.width else [])).astype(port.dtype, copy=False)
        return outputs


def _filled(counts: Array) -> Array:
    return np.arange(max(1, counts.max())) < counts[:, None]


def concatenate(parts: Sequence[Rows]) -> Rows:
    first = parts[0]
    if len(parts) == 1:
        return first
    return Rows(
        {name: np.concatenate([part.inputs[name] for part in parts]) for name in first.inputs},
        {axis: np.concatenate([part.counts[axis] for part in parts]) for axis in first.counts},
    )
