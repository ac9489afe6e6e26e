"""Emit the launches for CANINE's operators.

Every sequence is a whole number of groups of four characters, so packed groups need no new layout.
"""

import math
from dataclasses import replace

import numpy as np

from tachygraph_kernels import indices
from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.builder import CudaBuilder
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.cuda.values import LazyTensor
from tachygraph_kernels.indices import SEQUENCES, Axis, Index
from tachygraph_kernels.program import RATE, Characters, Groups, Molecules, Tiles, Untile
from tachygraph_kernels.rows import Array, Rows


def characters(builder: CudaBuilder, op: Characters) -> LazyTensor:
    (buckets, width), capacity = op.table.shape, builder.capacity(op.axis)
    out, rows, columns = Buffer.new(capacity, width, "float16"), 16, math.gcd(width, 256)
    builder.launch(
        "characters.look_up",
        (capacity // rows, width // columns),
        out,
        builder.index(op.ids),
        builder.index(op.positions),
        builder.weight(op.table),
        builder.weight(op.position_table),
        builder.weight(op.scales, "float32"),
        builder.weight(op.shift, "float32"),
        BUCKETS=buckets,
        POSITIONS=len(op.position_table),
        WIDTH=width,
        ROWS=rows,
        COLUMNS=columns,
    )
    return LazyTensor.of(out)


def groups(builder: CudaBuilder, op: Groups) -> LazyTensor:
    source = builder.result(op.x)
    if source.stride != source.width:
        source = builder.store(builder.tensors[op.x], Buffer.new(source.rows, source.width, "float16"))
    return LazyTensor.of(replace(source, rows=builder.capacity(op.axis), width=op.width, stride=op.width))


def _molecule_rows(rows: Rows, axis: Axis, capacity: int) -> Array:
    offsets = axis.offsets(rows)
    found = np.arange(-1, offsets[-1] - 1)
    found[offsets[:-1]] = capacity + np.arange(len(rows))
    return found


def molecules(builder: CudaBuilder, op: Molecules) -> LazyTensor:
    """Store the groups and the first characters in one buffer, from which the result's reader gathers its rows."""
    capacity = builder.capacity(op.axis)
    both = Buffer.new(capacity + builder.capacity(SEQUENCES), op.width, "float16")
    builder.store(builder.tensors[op.groups], both.part(rows=capacity))
    builder.store(builder.gather(builder.result(op.x), indices.firsts(op.x.axis)), both.part(row=capacity))
    return builder.gather(both, Index(op.axis, _molecule_rows, (op.axis, capacity)))


def tiles(builder: CudaBuilder, op: Tiles) -> LazyTensor:
    x, capacity, columns = op.x, builder.capacity(op.axis), math.gcd(op.x.width, 256)
    out = Buffer.new(capacity, op.width, "float16")
    sources = builder.result(x), builder.result(op.molecules)
    builder.launch(
        "characters.tile",
        (capacity * x.width // columns,),
        out,
        *sources,
        builder.weight(op.matrix),
        builder.index(indices.positions(op.axis)),
        capacity,
        MIXTURES=len(op.matrix),
        WIDTH=x.width,
        CHARACTER_STRIDE=sources[0].stride,
        MOLECULE_STRIDE=sources[1].stride,
        COLUMNS=columns,
    )
    return LazyTensor.of(out)


def untile(builder: CudaBuilder, op: Untile) -> LazyTensor:
    count, columns = builder.capacity(op.parts[0].axis), tuning.power_of_two(op.width)
    stacked = Buffer.new(len(op.parts) * count, op.width, "float16")
    out = Buffer.new(RATE * count, op.width, "float16")
    for index, part in enumerate(op.parts):
        builder.store(builder.tensors[part], stacked.part(row=index * count, rows=count))
    builder.launch(
        "characters.untile",
        (count,),
        out,
        stacked,
        *(builder.weight(each, "float32") for each in (op.matrix, op.norm.gain, op.norm.shift)),
        count,
        warps=min(8, max(1, columns // 256)),
        PARTS=len(op.parts),
        WIDTH=op.width,
        EPSILON=op.norm.epsilon,
        COLUMNS=columns,
    )
    return LazyTensor.of(out)
