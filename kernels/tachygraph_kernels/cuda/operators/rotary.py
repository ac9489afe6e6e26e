"""Rotary positions."""

from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.builder import Builder
from tachygraph_kernels.cuda.operators.indexing import within
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.cuda.values import Integers, Tensor
from tachygraph_kernels.errors import BackendError
from tachygraph_kernels.rows import Array

_ROWS = 8


def rotary(
    builder: Builder,
    x: Tensor,
    cosines: Array,
    sines: Array,
    positions: Integers,
    *,
    num_heads: int,
    interleaved: int = 0,
) -> Tensor:
    (places, half), pairs = cosines.shape, x.width // 2
    if interleaved or half * num_heads != pairs:
        raise BackendError("the cuda backend rotates only whole heads, split in halves")
    source, out = builder.buffer(x), Buffer.new(x.axis.capacity, x.width, "float16")
    columns = min(128, tuning.power_of_two(pairs))
    builder.launch(
        "rotary.rotate",
        (out.rows // _ROWS * -(-pairs // columns),),
        out,
        source,
        builder.weight(cosines),
        builder.weight(sines),
        builder.index(within(builder, positions, places)),
        PAIRS=pairs,
        HALF=half,
        X_STRIDE=source.stride,
        ROWS=_ROWS,
        COLUMNS=columns,
    )
    return Tensor.of(x.axis, out)


OPERATORS = {"RotaryEmbedding": rotary}
