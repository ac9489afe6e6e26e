"""The fused program that both targets compile. It knows nothing of tiles, storage types or devices.

Each operator stands for its result: a float matrix with a row for each item of `axis`, and `width` columns. Sequences
lie end to end, with no padding. Weights are NumPy arrays.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tachygraph_kernels.indices import Axis, Index
from tachygraph_kernels.rows import Array, Signature

RATE = 4
"""The characters in each of CANINE's groups."""
HADAMARD_BLOCK = 32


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
    """The input is divided by `input_scale` and rounded to FP8. The weight is FP8, in steps of `weight_scale`."""

    input_scale: float
    weight_scale: float


class Int8(NamedTuple):
    """The input becomes (x - mean) * gain, which is rounded to int8 with a scale for each row.

    With `rotate`, a Hadamard matrix first mixes each block of its columns. The weight is int8, with `scales` for its
    columns.
    """

    mean: Array
    gain: Array
    rotate: bool
    scales: Array


@dataclass(frozen=True, eq=False)
class Input(Op):
    """A float input of the graph. It is zero in a batch that leaves it out."""

    name: str


@dataclass(frozen=True, eq=False)
class Gather(Op):
    """The rows that `index` names, of a weight or of another result."""

    source: Array | Op
    index: Index


@dataclass(frozen=True, eq=False)
class Columns(Op):
    x: Op
    start: int


@dataclass(frozen=True, eq=False)
class Concat(Op):
    parts: tuple[Op, ...]


@dataclass(frozen=True, eq=False)
class Linear(Op):
    """x @ weight + bias, and then either GELU or a residual. `weight` is [inputs, outputs]."""

    x: Op
    weight: Array
    bias: Array | None = None
    gelu: bool = False
    residual: Op | None = None
    quantisation: Fp8 | Int8 | None = None


@dataclass(frozen=True, eq=False)
class AddNorm(Op):
    """The layer norm of one term, or of the sum of two."""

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
    """Each head's halves (a, b) become (a cos - b sin, b cos + a sin)."""

    x: Op
    cosines: Array
    sines: Array
    positions: Index


@dataclass(frozen=True, eq=False)
class Softmax(Op):
    x: Op


@dataclass(frozen=True, eq=False)
class Lstm(Op):
    """The state h after each step. Row `ids` of `table` is what a step's input adds to the gates i, f, g and o.

    `weight` is [units, 4 * units], and `state` has each sequence's first h and c side by side.
    """

    table: Array | Op
    ids: Index
    weight: Array
    state: Op


@dataclass(frozen=True, eq=False)
class LstmState(Op):
    """Each sequence's last h and c, side by side."""

    lstm: Lstm


@dataclass(frozen=True, eq=False)
class Bits(Op):
    """-log2 of the softmax of `logits`, at each row's target."""

    logits: Op
    targets: Index


@dataclass(frozen=True, eq=False)
class Characters(Op):
    """CANINE's embedding: (table[b] + places[position]) * scales[b, position] + shift, where b is id mod len(table)."""

    ids: Index
    positions: Index
    table: Array
    places: Array
    scales: Array
    shift: Array


@dataclass(frozen=True, eq=False)
class Groups(Op):
    """Each RATE characters, side by side in one row."""

    x: Op


@dataclass(frozen=True, eq=False)
class Molecules(Op):
    """Each sequence's first character, and then all its groups but the last."""

    x: Op
    groups: Op


@dataclass(frozen=True, eq=False)
class Tiles(Op):
    """For group g, `matrix` times characters 4g - 1 to 4g + 5 and molecules g to g + 2, with the results side by side.

    Rows of other sequences, and a sequence's first molecule, count as zeros.
    """

    x: Op
    molecules: Op
    matrix: Array


@dataclass(frozen=True, eq=False)
class Untile(Op):
    """A group's RATE characters are norm(gelu(matrix @ its row of each of `parts`))."""

    parts: tuple[Op, ...]
    matrix: Array
    norm: Norm


@dataclass(frozen=True, eq=False)
class PerHead(Op):
    """Each head's columns times its own weight. `weight` is [heads, inputs, outputs]."""

    x: Op
    weight: Array


@dataclass(frozen=True, eq=False)
class Pool(Op):
    """Attention of one query a head and sequence, in which the rows of `x` are every head's keys and values."""

    queries: Op
    x: Op
    key_counts: Index


class Program(NamedTuple):
    ops: list[Op]
    """Each comes after its inputs."""
    outputs: Mapping[str, Op]
    signature: Signature

    @property
    def recurrent(self) -> bool:
        return any(isinstance(op, Lstm) for op in self.ops)

    def needed(self, outputs: Iterable[str]) -> list[Op]:
        """The operators that these outputs depend on, in order."""
        wanted = {self.outputs[name] for name in outputs}
        for op in reversed(self.ops):
            if op in wanted:
                wanted.update(op.inputs)
        return [op for op in self.ops if op in wanted]
