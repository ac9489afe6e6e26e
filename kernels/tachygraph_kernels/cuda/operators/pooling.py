"""Emit the launches for attention with one query per sequence, and for the per-head matmuls around it."""

import math

import numpy as np

from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.builder import CudaBuilder
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.cuda.values import LazyTensor
from tachygraph_kernels.errors import BackendError, DocumentError
from tachygraph_kernels.program import AttentionPool, PerHead
from tachygraph_kernels.rows import Array, Rows

_BLOCK = 64
_KEYS = 128


def per_head(builder: CudaBuilder, op: PerHead) -> LazyTensor:
    (heads, depth, width), capacity = op.weight.shape, builder.capacity(op.axis)
    if math.gcd(capacity, depth, width) % _BLOCK:
        raise BackendError(f"the cuda backend needs heads whose sizes are multiples of {_BLOCK}")
    source, out = builder.result(op.x), Buffer.new(capacity, heads * width, "float16")
    builder.launch(
        "pooling.per_head",
        (capacity // _BLOCK, width // _BLOCK, heads),
        out,
        source,
        builder.weight(op.weight),
        HEADS=heads,
        K=depth,
        N=width,
        X_STRIDE=source.stride,
        BLOCK=_BLOCK,
    )
    return LazyTensor.of(out)


def pool(builder: CudaBuilder, op: AttentionPool) -> LazyTensor:
    x, heads, capacity = op.x, op.width // op.x.width, builder.capacity(op.axis)

    def spans(rows: Rows) -> Array:
        counts = op.key_counts(rows)
        if counts.max() > _KEYS:
            raise DocumentError(f"the cuda backend pools at most {_KEYS} positions")
        return np.stack([x.axis.offsets(rows)[:-1], np.maximum(counts, 1)], 1)

    sources, out = (builder.result(op.queries), builder.result(x)), Buffer.new(capacity, op.width, "float16")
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
    return LazyTensor.of(out)
