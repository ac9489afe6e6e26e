"""Emit the launches for attention and rotary embeddings. An attention mask is only a count of keys per sequence."""

import math
from functools import partial

import numpy as np

from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.builder import CudaBuilder
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.cuda.values import LazyTensor, destinations
from tachygraph_kernels.indices import SEQUENCES, Axis, Index
from tachygraph_kernels.program import Rotary, VarlenAttention
from tachygraph_kernels.rows import Array, Rows, offsets_of, runs

_ROTARY_ROWS = 8
_LONGEST_GROUPED = 128
"""A downsampled sequence, as in CANINE, is expected to come from at most this many positions. It only affects tiles."""


def _tiles(queries: Axis, keys: Axis, visible: Index, size: int, rows: Rows) -> Array:
    """Build the attention kernel's table of query tiles, with those that have the most keys first."""
    counts, seen = queries.counts(rows), visible(rows)
    if len(counts) == 1:
        count, keys_seen = int(counts[0]), max(1, int(seen[0]))
        tiles = [(start, min(size, count - start), 0, keys_seen) for start in range(0, count, size)]
        return np.array([(len(tiles), 0, 0, 0), *tiles], np.int32)
    order = np.argsort(-seen, kind="stable")
    each = -(-counts[order] // size)
    owner, offset = order.repeat(each), runs(0 * each, each) * size
    table = np.empty((len(owner) + 1, 4), np.int32)
    table[0] = len(owner)
    table[1:, 0], table[1:, 1] = offsets_of(counts)[owner] + offset, np.minimum(counts[owner] - offset, size)
    table[1:, 2], table[1:, 3] = keys.offsets(rows)[owner], np.maximum(seen[owner], 1)
    return table


def attention(builder: CudaBuilder, op: VarlenAttention) -> LazyTensor:
    head, capacity, keys = op.width // op.heads, builder.capacity(op.axis), op.key.axis
    tiles = tuning.attention(capacity, head, _LONGEST_GROUPED // keys.group if keys.group > 1 else None)
    slots, layout = capacity * 5 // 4 // tiles.rows + 2, (op.axis, keys, op.key_counts, tiles.rows)
    table = builder.once(
        layout, lambda: builder.upload(partial(_tiles, *layout), 1 + slots + builder.capacity(SEQUENCES), 4)
    )
    q, k, v = map(builder.result, (op.query, op.key, op.value))
    out = Buffer.new(capacity, op.width, "float16")
    builder.launch(
        "attention.attention",
        (slots * op.heads,),
        *destinations(out, builder.fp8.get(op)),
        q,
        k,
        v,
        table,
        warps=tiles.warps,
        stages=tiles.stages,
        HEADS=op.heads,
        D=head,
        Q_STRIDE=q.stride,
        K_STRIDE=k.stride,
        V_STRIDE=v.stride,
        SCALE=op.scale * math.log2(math.e),
        BM=tiles.rows,
        BN=tiles.columns,
        BD=max(16, tuning.power_of_two(head)),
    )
    return LazyTensor.of(out)


def rotary(builder: CudaBuilder, op: Rotary) -> LazyTensor:
    source, out = builder.result(op.x), Buffer.new(builder.capacity(op.axis), op.width, "float16")
    pairs = op.width // 2
    columns = min(128, tuning.power_of_two(pairs))
    builder.launch(
        "rotary.rotate",
        (out.rows // _ROTARY_ROWS * -(-pairs // columns),),
        out,
        source,
        builder.weight(op.cosines),
        builder.weight(op.sines),
        builder.index(op.positions),
        PAIRS=pairs,
        HALF=op.cosines.shape[1],
        X_STRIDE=source.stride,
        ROWS=_ROTARY_ROWS,
        COLUMNS=columns,
    )
    return LazyTensor.of(out)
