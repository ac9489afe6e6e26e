"""Characters, and groups of four. Every sequence is a whole number of groups, so packed groups need no new layout."""

import math
from dataclasses import replace

import numpy as np

from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.builder import Builder
from tachygraph_kernels.cuda.operators import indexing
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.cuda.values import Axis, Integers, Tensor
from tachygraph_kernels.errors import DocumentError
from tachygraph_kernels.rows import Array, Rows, edges

RATE = 4
_POSITIONS = 128
"""Of the longest row."""
_EPSILON = 1e-12
"""Of the norm inside Untile."""


def characters(builder: Builder, ids: Integers, table: Array, places: Array, scales: Array, shift: Array) -> Tensor:
    (buckets, width), capacity = table.shape, ids.axis.capacity
    positions = indexing.within(builder, indexing.positions(builder, ids), len(places))
    out, rows, columns = Buffer.new(capacity, width, "float16"), 16, math.gcd(width, 256)
    builder.launch(
        "characters.look_up",
        (capacity // rows, width // columns),
        out,
        builder.index(ids),
        builder.index(positions),
        builder.weight(table),
        builder.weight(places),
        builder.weight(scales, "float32"),
        builder.weight(shift, "float32"),
        BUCKETS=buckets,
        PLACES=len(places),
        WIDTH=width,
        ROWS=rows,
        COLUMNS=columns,
    )
    return Tensor.of(ids.axis, out)


def _grouped(builder: Builder, axis: Axis) -> Axis:
    def counts(rows: Rows) -> Array:
        whole, rest = np.divmod(axis.counts(rows), RATE)
        if rest.any():
            raise DocumentError(f"the cuda backend runs this network only on rows of a multiple of {RATE} positions")
        return whole

    return builder.once(("grouped", axis), lambda: Axis(axis.capacity // RATE, counts, _POSITIONS // RATE))


def groups(builder: Builder, x: Tensor) -> Tensor:
    axis, width = _grouped(builder, x.axis), RATE * x.width
    source = builder.buffer(x)
    if source.stride != source.width:
        source = builder.store(x, Buffer.new(source.rows, x.width, "float16"))
    return Tensor.of(axis, replace(source, rows=axis.capacity, width=width, stride=width))


def group_mask(builder: Builder, mask: Integers) -> Integers:
    return Integers(_grouped(builder, mask.axis), lambda rows: mask.values(rows)[::RATE])


def molecules(builder: Builder, x: Tensor, groups: Tensor) -> Tensor:
    """Both sources go into one buffer, and whatever reads the result picks its rows from there."""
    capacity = groups.axis.capacity
    both = Buffer.new(capacity + builder.batch.capacity, x.width, "float16")
    builder.store(groups, both.part(rows=capacity))
    builder.store(indexing.first(builder, x), both.part(row=capacity))

    def sources(rows: Rows) -> Array:
        bounds = edges(groups.axis.counts(rows))
        found = np.arange(-1, bounds[-1] - 1)
        found[bounds[:-1]] = capacity + np.arange(len(rows))
        return found

    return builder.gather(Tensor.of(groups.axis, both), Integers(groups.axis, sources))


def tiles(builder: Builder, x: Tensor, molecules: Tensor, matrix: Array) -> Tensor:
    axis, columns = molecules.axis, math.gcd(x.width, 256)
    out = Buffer.new(axis.capacity, len(matrix) * x.width, "float16")
    sources = builder.buffer(x), builder.buffer(molecules)
    builder.launch(
        "characters.tile",
        (axis.capacity * x.width // columns,),
        out,
        *sources,
        builder.weight(matrix),
        builder.index(indexing.positions(builder, molecules)),
        axis.capacity,
        MIXTURES=len(matrix),
        WIDTH=x.width,
        CHARACTER_STRIDE=sources[0].stride,
        MOLECULE_STRIDE=sources[1].stride,
        COLUMNS=columns,
    )
    return Tensor.of(axis, out)


def untile(builder: Builder, x: Tensor, matrix: Array, gain: Array, shift: Array, *products: Tensor) -> Tensor:
    count, columns = products[0].axis.capacity, tuning.power_of_two(x.width)
    stacked, out = Buffer.new(len(products) * count, x.width, "float16"), Buffer.new(RATE * count, x.width, "float16")
    for index, product in enumerate(products):
        builder.store(product, stacked.part(row=index * count, rows=count))
    builder.launch(
        "characters.untile",
        (count,),
        out,
        stacked,
        *(builder.weight(each, "float32") for each in (matrix, gain, shift)),
        count,
        warps=min(8, max(1, columns // 256)),
        PRODUCTS=len(products),
        WIDTH=x.width,
        EPSILON=_EPSILON,
        COLUMNS=columns,
    )
    return Tensor.of(x.axis, out)


OPERATORS = {
    "Characters": characters,
    "Groups": groups,
    "GroupMask": group_mask,
    "Molecules": molecules,
    "Tiles": tiles,
    "Untile": untile,
}
