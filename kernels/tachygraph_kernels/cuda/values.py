"""What an operator's result is while its launches are chosen."""

from dataclasses import dataclass

from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.indices import Index
from tachygraph_kernels.rows import Array


@dataclass(frozen=True, eq=False)
class Term:
    """Rows of a buffer, all in order or those that `index` names."""

    buffer: Buffer
    index: Index | None = None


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

    rows: int
    width: int
    terms: tuple[Term, ...] = ()
    product: Product | None = None
    bias: Array | None = None
    gelu: bool = False

    @classmethod
    def of(cls, buffer: Buffer) -> "Tensor":
        return cls(buffer.rows, buffer.width, (Term(buffer),))

    @property
    def plain(self) -> bool:
        """It is one term and nothing else."""
        return len(self.terms) == 1 and self.product is None and self.bias is None and not self.gelu


@dataclass(frozen=True, eq=False)
class Fp8Copy:
    """A result that a matmul reads in FP8. The kernel that computes it also rounds it, which saves a pass."""

    buffer: Buffer
    scale: float
    only: bool
    """Nothing reads the result in FP16."""


def destinations(out: Buffer, fp8: Fp8Copy | None) -> tuple[Buffer | None, Buffer | None, float | None]:
    """The first arguments of a kernel that can round: its output, that output in FP8, and the inverse of the scale."""
    return (None if fp8.only else out, fp8.buffer, 1 / fp8.scale) if fp8 else (out, None, None)
