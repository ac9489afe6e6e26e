"""Define the fused program that both targets compile. It knows nothing of tiles, storage types or devices.

Each operator stands for its result, which is a float matrix with `width` columns and a row for each item of `axis`.
Sequences are packed end to end, with no padding. Weights are NumPy arrays.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tachygraph_kernels.indices import Axis, Index
from tachygraph_kernels.rows import Array, Signature

RATE = 4
"""CANINE downsamples its characters in groups of this size."""
HADAMARD_BLOCK = 32
"""A Hadamard rotation mixes the channels in blocks of this size."""


@dataclass(frozen=True, eq=False)
class Op:
    axis: Axis
    width: int

    @property
    def inputs(self) -> Iterator["Op"]:
        for field in vars(self).values():
            yield from (each for each in (field if isinstance(field, tuple) else (field,)) if isinstance(each, Op))


class Norm(NamedTuple):
    gain: Array
    shift: Array
    epsilon: float


class Fp8(NamedTuple):
    """A matmul in FP8 divides its input by `input_scale` and rounds it. Its FP8 weight is scaled by `weight_scale`."""

    input_scale: float
    weight_scale: float


class Int8(NamedTuple):
    """A matmul in int8 quantises (x - mean) * gain, with a scale for each row.

    With `rotate`, a Hadamard matrix first mixes each block of the input's columns. The weight is int8 already, and
    `scales` has a scale for each of its columns.
    """

    mean: Array
    gain: Array
    rotate: bool
    scales: Array


@dataclass(frozen=True, eq=False)
class FloatInput(Op):
    """Read a float input of the graph. It is zero if the batch leaves it out."""

    name: str


@dataclass(frozen=True, eq=False)
class Gather(Op):
    """Select the rows that `index` names, from a weight or from another result."""

    source: Array | Op
    index: Index


@dataclass(frozen=True, eq=False)
class Columns(Op):
    """Select `width` columns of `x`, from column `start` on."""

    x: Op
    start: int


@dataclass(frozen=True, eq=False)
class Concat(Op):
    parts: tuple[Op, ...]


@dataclass(frozen=True, eq=False)
class Linear(Op):
    """Compute x @ weight + bias, and then either apply GELU or add a residual. `weight` is [inputs, outputs]."""

    x: Op
    weight: Array
    bias: Array | None = None
    gelu: bool = False
    residual: Op | None = None
    quantisation: Fp8 | Int8 | None = None


@dataclass(frozen=True, eq=False)
class AddNorm(Op):
    """Compute the LayerNorm of one term, or of the sum of two."""

    terms: tuple[Op, ...]
    norm: Norm


@dataclass(frozen=True, eq=False)
class VarlenAttention(Op):
    """Each sequence's queries attend to the first `key_counts` of its keys."""

    query: Op
    key: Op
    value: Op
    key_counts: Index
    heads: int
    scale: float


@dataclass(frozen=True, eq=False)
class Rotary(Op):
    """Apply rotary embeddings, which turn each head's halves (a, b) into (a cos - b sin, b cos + a sin)."""

    x: Op
    cosines: Array
    sines: Array
    positions: Index


@dataclass(frozen=True, eq=False)
class Softmax(Op):
    x: Op


@dataclass(frozen=True, eq=False)
class Lstm(Op):
    """Run one LSTM layer, and give its hidden state h after each step.

    `table[ids]` is the input's contribution to the gates i, f, g and o. `weight` is [units, 4 * units], and `state` has
    each sequence's initial h and c side by side.
    """

    table: Array | Op
    ids: Index
    weight: Array
    state: Op


@dataclass(frozen=True, eq=False)
class LstmState(Op):
    """Give each sequence's final h and c, side by side."""

    lstm: Lstm


@dataclass(frozen=True, eq=False)
class Bits(Op):
    """Compute the surprisal of each row's target, which is -log2(softmax(logits)[target])."""

    logits: Op
    targets: Index


@dataclass(frozen=True, eq=False)
class Characters(Op):
    """Embed characters as CANINE does, with its LayerNorm folded into the tables.

    The result is (table[b] + position_table[position]) * scales[b, position] + shift, where b is id mod len(table).
    """

    ids: Index
    positions: Index
    table: Array
    position_table: Array
    scales: Array
    shift: Array


@dataclass(frozen=True, eq=False)
class Groups(Op):
    """Put every RATE consecutive characters side by side in one row."""

    x: Op


@dataclass(frozen=True, eq=False)
class Molecules(Op):
    """Form CANINE's downsampled sequence, which is the first character followed by all the groups but the last."""

    x: Op
    groups: Op


@dataclass(frozen=True, eq=False)
class Tiles(Op):
    """Apply the input transform of CANINE's upsampling convolution, which uses Karatsuba's method.

    For group g, `matrix` multiplies characters 4g - 1 to 4g + 5 and molecules g to g + 2, and the results lie side by
    side. Rows of other sequences, and a sequence's first molecule, count as zeros.
    """

    x: Op
    molecules: Op
    matrix: Array


@dataclass(frozen=True, eq=False)
class Untile(Op):
    """Apply the output transform of CANINE's upsampling convolution, and then its GELU and LayerNorm.

    A group's RATE characters are norm(gelu(matrix @ rows)), where `rows` has that group's row of each of `parts`.
    """

    parts: tuple[Op, ...]
    matrix: Array
    norm: Norm


@dataclass(frozen=True, eq=False)
class PerHead(Op):
    """Multiply each head's columns by that head's own weight. `weight` is [heads, inputs, outputs]."""

    x: Op
    weight: Array


@dataclass(frozen=True, eq=False)
class AttentionPool(Op):
    """Attend with one query for each head and sequence. The rows of `x` are every head's keys and values."""

    queries: Op
    x: Op
    key_counts: Index


class Program(NamedTuple):
    ops: list[Op]
    """Each operator comes after its inputs."""
    outputs: Mapping[str, Op]
    signature: Signature

    @property
    def recurrent(self) -> bool:
        return any(isinstance(op, Lstm) for op in self.ops)

    def needed(self, outputs: Iterable[str]) -> list[Op]:
        """Return the operators that the named outputs depend on, in order."""
        wanted = {self.outputs[name] for name in outputs}
        for op in reversed(self.ops):
            if op in wanted:
                wanted.update(op.inputs)
        return [op for op in self.ops if op in wanted]
