"""From a program to steps. Each operator has a rule, which emits its steps and says where its result lies."""

from collections.abc import Callable, Sequence
from typing import Any

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu.builder import Builder
from tachygraph_kernels.cpu.operators import attention, characters, dense, lstm
from tachygraph_kernels.cpu.steps import Matrix, Term
from tachygraph_kernels.cpu.weights import Weights

_RULES: dict[type, Callable[[Builder, Any], Matrix | Term]] = {
    p.Input: dense.float_input,
    p.Gather: dense.gather,
    p.Columns: dense.columns,
    p.Concat: dense.concat,
    p.Linear: dense.linear,
    p.AddNorm: dense.add_norm,
    p.Softmax: dense.softmax,
    p.Bits: dense.bits,
    p.Rotary: attention.rotary,
    p.VarlenAttention: attention.attention,
    p.Pool: attention.pool,
    p.PerHead: dense.per_head,
    p.Characters: characters.characters,
    p.Groups: characters.groups,
    p.Molecules: characters.molecules,
    p.Tiles: characters.tiles,
    p.Untile: characters.untile,
    p.Lstm: lstm.lstm,
    p.LstmState: lstm.lstm_state,
}


def build(ops: Sequence[p.Op], weights: Weights) -> Builder:
    builder = Builder(ops, weights)
    for op in ops:
        result = _RULES[type(op)](builder, op)
        builder.results[op] = Term(result) if isinstance(result, Matrix) else result
    return builder
