"""Products, sums, activations and norms."""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from tachygraph_kernels.cuda import fp8, tuning
from tachygraph_kernels.cuda.builder import Builder
from tachygraph_kernels.cuda.steps import FP8, Buffer
from tachygraph_kernels.cuda.values import Product, Scaled, Tensor
from tachygraph_kernels.errors import BackendError
from tachygraph_kernels.rows import Array


def _last_axis(axis: int) -> None:
    if axis not in (-1, 2):
        raise BackendError(f"the cuda backend works along the last axis, not along axis {axis}")


def matmul(builder: Builder, x: Any, weight: Any) -> Tensor:
    """Of a tensor and a weight, both as they are or both scaled."""
    dtype, scale = "float16", None
    if isinstance(x, Scaled):
        x, weight, dtype, scale = x.values, weight.values, FP8, x.scale * weight.scale
    return Tensor(x.axis, weight.shape[1], product=Product(builder.buffer(x, dtype), weight, scale))


def quantize(builder: Builder, x: Tensor, scale: Array, zero: Array) -> Tensor:
    if zero.dtype.name != FP8:
        raise BackendError(f"the cuda backend rounds to FP8, not to {zero.dtype}")
    source = builder.buffer(x)
    return Tensor.of(x.axis, fp8.rounded(builder.steps, source, float(scale)))


def dequantize(_: Builder, values: Tensor | Array, scale: Array) -> Scaled:
    return Scaled(values, float(scale))


def gelu(builder: Builder, x: Tensor) -> Tensor:
    return replace(builder.settled(x) if x.gelu else builder.current(x), gelu=True)


def layer_norm(builder: Builder, x: Tensor, gain: Array, shift: Array, *, axis: int, epsilon: float) -> Tensor:
    _last_axis(axis)
    return Tensor.of(x.axis, builder.store(x, Buffer.new(x.axis.capacity, x.width, "float16"), (gain, shift, epsilon)))


def split(builder: Builder, x: Tensor, sizes: Array | None = None, *, axis: int, num_outputs: int = 0) -> list[Tensor]:
    _last_axis(axis)
    whole, widths = builder.buffer(x), [x.width // num_outputs] * num_outputs if sizes is None else sizes.tolist()
    bounds = pairwise(accumulate(widths, initial=0))
    return [Tensor.of(x.axis, whole.part(column=start, width=end - start)) for start, end in bounds]


def softmax(builder: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    _last_axis(axis)
    logits, out = builder.buffer(x, "float32"), Buffer.new(x.axis.capacity, x.width, "float32")
    tiles = tuning.rowwise(out.rows, out.width)
    builder.launch(
        "rowwise.softmax",
        (-(-out.rows // tiles.rows),),
        out,
        logits,
        out.rows,
        warps=tiles.warps,
        WIDTH=out.width,
        STRIDE=logits.stride,
        ROWS=tiles.rows,
        COLUMNS=tiles.columns,
    )
    return Tensor.of(x.axis, out)


def unchanged(_: Builder, x: Tensor, *_axes: Array) -> Tensor:
    """Packed rows have no axes to add or drop."""
    return x


OPERATORS = {
    "MatMul": matmul,
    "QuantizeLinear": quantize,
    "DequantizeLinear": dequantize,
    "Add": Builder.add,
    "Gelu": gelu,
    "LayerNormalization": layer_norm,
    "Split": split,
    "Softmax": softmax,
    "Identity": unchanged,
    "Squeeze": unchanged,
}
