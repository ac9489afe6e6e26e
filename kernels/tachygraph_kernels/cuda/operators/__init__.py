"""Turn a program into the steps of one size bucket. Each operator has a rule, which returns a lazy tensor."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from tachygraph_kernels import program as p
from tachygraph_kernels.cuda.builder import BatchFunction, CudaBuilder
from tachygraph_kernels.cuda.operators import attention, characters, dense, pooling
from tachygraph_kernels.cuda.steps import FP8, Buffer, Step
from tachygraph_kernels.cuda.values import Fp8Copy, LazyTensor
from tachygraph_kernels.errors import BackendError

_RULES: dict[type, Callable[[CudaBuilder, Any], LazyTensor]] = {
    p.Gather: dense.gather,
    p.Columns: dense.columns,
    p.Linear: dense.linear,
    p.AddNorm: dense.add_norm,
    p.Softmax: dense.softmax,
    p.VarlenAttention: attention.attention,
    p.Rotary: attention.rotary,
    p.Characters: characters.characters,
    p.Groups: characters.groups,
    p.Molecules: characters.molecules,
    p.Tiles: characters.tiles,
    p.Untile: characters.untile,
    p.PerHead: pooling.per_head,
    p.AttentionPool: pooling.pool,
}


class Bucket(NamedTuple):
    steps: list[Step]
    uploads: list[tuple[Buffer, BatchFunction]]
    outputs: dict[str, Buffer]


def compile_bucket(
    program: p.Program,
    outputs: tuple[str, ...],
    capacities: Mapping[str, int],
    *,
    capability: int,
    weights: dict[Hashable, Buffer],
) -> Bucket:
    """Return the steps that compute `outputs` on a GPU of that `capability`, with `capacities` rows on each axis.

    `weights` collects the buffers of the weights, which all buckets share.
    """
    builder, ops = CudaBuilder(capacities, capability, weights), program.needed(outputs)
    builder.fp8 = _fp8_copies(builder, ops, {program.outputs[name] for name in outputs})
    for op in ops:
        if type(op) not in _RULES:
            raise BackendError(f"the cuda backend has no operator {type(op).__name__} outside an LSTM")
        builder.tensors[op] = _RULES[type(op)](builder, op)
    results = {}
    for name in outputs:
        results[name] = buffer = builder.result(op := program.outputs[name], "float32")
        if buffer.stride != buffer.width:
            results[name] = builder.store(builder.tensors[op], Buffer.new(buffer.rows, buffer.width, "float32"))
    return Bucket(builder.steps, builder.uploads, results)


def _fp8_copies(builder: CudaBuilder, ops: list[p.Op], outputs: set[p.Op]) -> dict[p.Op, Fp8Copy]:
    """Give an FP8 buffer to each result that an FP8 matmul reads."""
    scales, read_in_fp16 = dict[p.Op, float](), set(outputs)
    for op in ops:
        if isinstance(op, p.Linear) and isinstance(op.quantisation, p.Fp8):
            x, scale = op.x, op.quantisation.input_scale
            rounds = isinstance(x, p.AddNorm | p.VarlenAttention) or (isinstance(x, p.Linear) and x.gelu)
            if not rounds or scales.setdefault(x, scale) != scale:
                raise BackendError("the cuda backend rounds to FP8 once, and only after a norm, GELU or attention")
            read_in_fp16.update(filter(None, [op.residual]))
        else:
            read_in_fp16.update(op.inputs)
    return {
        op: Fp8Copy(Buffer.new(builder.capacity(op.axis), op.width, FP8), scale, op not in read_in_fp16)
        for op, scale in scales.items()
    }
