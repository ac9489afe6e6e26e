"""What an ONNX value becomes while a graph is lowered.

Integer tensors stay on the host, as functions of the batch. Float tensors are on the device, one row per item.
A weight is a NumPy array.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.rows import Array, Rows

OfBatch = Callable[[Rows], Array]


@dataclass(frozen=True, eq=False)
class Axis:
    """A ragged axis: how many items each sequence has, and how many the bucket has room for."""

    capacity: int
    counts: OfBatch
    longest: int | None = None
    """What sequences are expected not to exceed. It only chooses tiles."""


@dataclass(frozen=True, eq=False)
class Integers:
    """One for each item of the axis."""

    axis: Axis
    values: OfBatch


@dataclass(frozen=True, eq=False)
class Keys:
    """An attention mask: how many of each sequence's items, from its first, can be attended to."""

    counts: OfBatch


@dataclass(frozen=True, eq=False)
class Term:
    """Rows of a buffer, all in order or those that `index` names."""

    buffer: Buffer
    index: Integers | None = None


@dataclass(frozen=True, eq=False)
class Scaled:
    """FP8 values, a tensor or a weight, that stand for `scale` times as much. Only a product reads them."""

    values: "Tensor | Array"
    scale: float


@dataclass(frozen=True, eq=False)
class Product:
    x: Buffer
    weight: Array
    """[inputs, outputs], as ONNX has it."""
    scale: float | None = None
    """For factors in FP8."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """gelu(product + terms + bias), not yet computed: whatever reads it takes as much into its kernel as it can."""

    axis: Axis
    width: int
    terms: tuple[Term, ...] = ()
    product: Product | None = None
    bias: Array | None = None
    gelu: bool = False

    @classmethod
    def of(cls, axis: Axis, buffer: Buffer) -> "Tensor":
        return cls(axis, buffer.width, (Term(buffer),))

    @property
    def plain(self) -> bool:
        """It is one term and nothing else."""
        return len(self.terms) == 1 and self.product is None and self.bias is None and not self.gelu
