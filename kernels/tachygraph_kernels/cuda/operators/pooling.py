"""Attention for one query a sequence, and the products on either side of it."""

import math

import numpy as np

from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.builder import Builder
from tachygraph_kernels.cuda.operators.attention import key_mask
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.cuda.values import Integers, Tensor
from tachygraph_kernels.errors import BackendError, DocumentError
from tachygraph_kernels.rows import Array, Rows, edges

_BLOCK = 64
_KEYS = 128


def per_head(builder: Builder, x: Tensor, weight: Array) -> Tensor:
    (heads, depth, width), capacity = weight.shape, x.axis.capacity
    if math.gcd(capacity, depth, width) % _BLOCK:
        raise BackendError(f"the cuda backend needs heads whose sizes are multiples of {_BLOCK}")
    source, out = builder.buffer(x), Buffer.new(capacity, heads * width, "float16")
    builder.launch(
        "pooling.per_head",
        (capacity // _BLOCK, width // _BLOCK, heads),
        out,
        source,
        builder.weight(weight),
        HEADS=heads,
        K=depth,
        N=width,
        X_STRIDE=source.stride,
        BLOCK=_BLOCK,
    )
    return Tensor.of(x.axis, out)


def pool(builder: Builder, queries: Tensor, x: Tensor, mask: Integers) -> Tensor:
    keys, heads, capacity = key_mask(builder, mask, queries), queries.width // x.width, queries.axis.capacity

    def spans(rows: Rows) -> Array:
        counts = keys.counts(rows)
        if counts.max() > _KEYS:
            raise DocumentError(f"the cuda backend pools at most {_KEYS} positions")
        return np.stack([edges(x.axis.counts(rows))[:-1], np.maximum(counts, 1)], 1)

    sources, out = (builder.buffer(queries), builder.buffer(x)), Buffer.new(capacity, queries.width, "float16")
    builder.launch(
        "pooling.pool",
        (capacity,),
        out,
        *sources,
        builder.upload(spans, capacity, 2),
        HEADS=heads,
        WIDTH=x.width,
        Q_STRIDE=sources[0].stride,
        X_STRIDE=sources[1].stride,
        BH=max(16, tuning.power_of_two(heads)),
        KEYS=_KEYS,
        BLOCK=math.gcd(x.width, _BLOCK),
    )
    return Tensor.of(queries.axis, out)


OPERATORS = {"PerHead": per_head, "Pool": pool}
