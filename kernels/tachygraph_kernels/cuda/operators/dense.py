"""Emit the launches for matmuls, norms, lookups and the softmax."""

from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.builder import CudaBuilder
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.cuda.values import LazyTensor, PendingMatmul
from tachygraph_kernels.program import AddNorm, Columns, Fp8, Gather, Linear, Op, Softmax


def linear(builder: CudaBuilder, op: Linear) -> LazyTensor:
    if isinstance(scales := op.quantisation, Fp8):
        matmul = PendingMatmul(builder.fp8[op.x].buffer, op.weight, scales.input_scale * scales.weight_scale)
    else:
        matmul = PendingMatmul(builder.result(op.x), op.weight)
    terms = (builder.term(op.residual),) if op.residual else ()
    tensor = LazyTensor(builder.capacity(op.axis), op.width, terms, matmul, op.bias, op.gelu)
    if fp8 := builder.fp8.get(op):
        return LazyTensor.of(builder.store(tensor, Buffer.new(tensor.rows, op.width, "float16"), fp8=fp8))
    return tensor


def add_norm(builder: CudaBuilder, op: AddNorm) -> LazyTensor:
    out, tensor = Buffer.new(builder.capacity(op.axis), op.width, "float16"), builder.tensors[op.terms[0]]
    if len(op.terms) > 1:
        tensor = LazyTensor(out.rows, op.width, tuple(map(builder.term, op.terms)))
    return LazyTensor.of(builder.store(tensor, out, op.norm, builder.fp8.get(op)))


def gather(builder: CudaBuilder, op: Gather) -> LazyTensor:
    """Leave the gather pending, so that the kernel which reads the rows applies the index."""
    source = builder.result(op.source) if isinstance(op.source, Op) else builder.weight(op.source)
    return builder.gather(source, op.index)


def columns(builder: CudaBuilder, op: Columns) -> LazyTensor:
    return LazyTensor.of(builder.result(op.x).part(column=op.start, width=op.width))


def softmax(builder: CudaBuilder, op: Softmax) -> LazyTensor:
    logits, out = builder.result(op.x, "float32"), Buffer.new(builder.capacity(op.axis), op.width, "float32")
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
    return LazyTensor.of(out)
