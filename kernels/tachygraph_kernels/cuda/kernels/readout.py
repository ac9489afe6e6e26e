"""These kernels read results out of an LSTM's states."""

import triton
import triton.language as tl


@triton.jit
def move(
    out: tl.tensor,
    x: tl.tensor,
    index: tl.tensor,
    faults: tl.tensor,
    WIDTH: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    X_STRIDE: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Copy out[r] = x[index[r]]. A NaN or infinity sets faults[1], so that the host need not scan the vectors."""
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    source = row if index is None else tl.load(index + row).to(tl.int64)
    values = tl.load(x + source * X_STRIDE + column, mask=column < WIDTH, other=0.0).to(tl.float32)
    tl.store(out + row * OUT_STRIDE + column, values.to(out.dtype.element_ty), mask=column < WIDTH)
    if tl.min((tl.abs(values) < float("inf")).to(tl.int32)) == 0:
        tl.store(faults + 1, 1)


@triton.jit
def bits(
    out: tl.tensor,
    logits: tl.tensor,
    targets: tl.tensor,
    WIDTH: tl.constexpr,
    STRIDE: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Compute out[r] = -log2(softmax(logits[r])[targets[r]])."""
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    x = tl.load(logits + row * STRIDE + column, mask=column < WIDTH, other=-float("inf")).to(tl.float32)
    x = (x - tl.max(x)) * 1.4426950408889634
    tl.store(out + row, tl.log2(tl.sum(tl.exp2(x))) - tl.sum(tl.where(column == tl.load(targets + row), x, 0.0)))
