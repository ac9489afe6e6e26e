"""Turn a program into steps. Each operator has a rule, which emits its steps and returns where its result lies."""

from collections.abc import Callable, Sequence
from typing import Any

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu.builder import CpuBuilder
from tachygraph_kernels.cpu.operators import attention, characters, dense, lstm
from tachygraph_kernels.cpu.steps import Matrix, Term
from tachygraph_kernels.cpu.weights import Weights

_RULES: dict[type, Callable[[CpuBuilder, Any], Matrix | Term]] = {
    p.FloatInput: dense.float_input,
    p.Gather: dense.gather,
    p.Columns: dense.columns,
    p.Concat: dense.concat,
    p.Linear: dense.linear,
    p.AddNorm: dense.add_norm,
    p.Softmax: dense.softmax,
    p.Bits: dense.bits,
    p.Rotary: attention.rotary,
    p.VarlenAttention: attention.attention,
    p.AttentionPool: attention.pool,
    p.PerHead: dense.per_head,
    p.Characters: characters.characters,
    p.Groups: characters.groups,
    p.Molecules: characters.molecules,
    p.Tiles: characters.tiles,
    p.Untile: characters.untile,
    p.Lstm: lstm.lstm,
    p.LstmState: lstm.lstm_state,
}


def build(ops: Sequence[p.Op], weights: Weights) -> CpuBuilder:
    builder = CpuBuilder(ops, weights)
    for op in ops:
        result = _RULES[type(op)](builder, op)
        builder.results[op] = Term(result) if isinstance(result, Matrix) else result
    return builder
