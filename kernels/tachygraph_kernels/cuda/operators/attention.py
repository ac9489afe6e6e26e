"""Attention, where a mask is only a count of keys for each sequence."""

import math
from functools import partial

import numpy as np

from tachygraph_kernels.cuda import fp8, tuning
from tachygraph_kernels.cuda.builder import Builder
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.cuda.values import Axis, Integers, Keys, Tensor
from tachygraph_kernels.errors import BackendError
from tachygraph_kernels.rows import MASK, Array, Rows, edges, runs


def key_mask(builder: Builder, mask: Integers, _queries: object) -> Keys:
    def counts(rows: Rows) -> Array:
        if MASK not in rows.inputs:
            return mask.axis.counts(rows)
        return np.add.reduceat(mask.values(rows), edges(mask.axis.counts(rows))[:-1], dtype=np.int64)

    return builder.once(("keys", mask), lambda: Keys(counts))


def _tiles(queries: Axis, keys: Axis, visible: Keys, size: int, rows: Rows) -> Array:
    """The kernel's table, with the tiles that take longest first."""
    counts, seen = queries.counts(rows), visible.counts(rows)
    if len(counts) == 1:
        count, keys_seen = int(counts[0]), max(1, int(seen[0]))
        tiles = [(start, min(size, count - start), 0, keys_seen) for start in range(0, count, size)]
        return np.array([(len(tiles), 0, 0, 0), *tiles], np.int32)
    order = np.argsort(-seen, kind="stable")
    each = -(-counts[order] // size)
    owner, offset = order.repeat(each), runs(0 * each, each) * size
    table = np.empty((len(owner) + 1, 4), np.int32)
    table[0] = len(owner)
    table[1:, 0], table[1:, 1] = edges(counts)[owner] + offset, np.minimum(counts[owner] - offset, size)
    table[1:, 2], table[1:, 3] = edges(keys.counts(rows))[owner], np.maximum(seen[owner], 1)
    return table


def attention(
    builder: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Keys,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    scale: float | None = None,
) -> Tensor:
    if q_num_heads != kv_num_heads or not query.width == key.width == value.width:
        raise BackendError("the cuda backend needs queries, keys and values of one width")
    head, capacity = query.width // q_num_heads, query.axis.capacity
    tiles = tuning.attention(capacity, head, key.axis.longest)
    slots = capacity * 5 // 4 // tiles.rows + 2
    table = builder.once(
        ("tiles", query.axis, key.axis, mask, tiles.rows),
        lambda: builder.upload(
            partial(_tiles, query.axis, key.axis, mask, tiles.rows), 1 + slots + builder.batch.capacity, 4
        ),
    )
    q, k, v = builder.buffer(query), builder.buffer(key), builder.buffer(value)
    out = Buffer.new(capacity, query.width, "float16")
    builder.launch(
        "attention.attention",
        (slots * q_num_heads,),
        out,
        *fp8.UNUSED,
        q,
        k,
        v,
        table,
        warps=tiles.warps,
        stages=tiles.stages,
        HEADS=q_num_heads,
        D=head,
        Q_STRIDE=q.stride,
        K_STRIDE=k.stride,
        V_STRIDE=v.stride,
        SCALE=(scale or head**-0.5) * math.log2(math.e),
        BM=tiles.rows,
        BN=tiles.columns,
        BD=max(16, tuning.power_of_two(head)),
    )
    return Tensor.of(query.axis, out)


OPERATORS = {"KeyMask": key_mask, "Attention": attention}
