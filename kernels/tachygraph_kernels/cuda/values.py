"""Represent an operator's result while the builder is still deciding which kernel computes it."""

from dataclasses import dataclass

from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.indices import Index
from tachygraph_kernels.rows import Array


@dataclass(frozen=True, eq=False)
class Addend:
    """An addend is the rows of a buffer, either all in order or those that `index` selects."""

    buffer: Buffer
    index: Index | None = None


@dataclass(frozen=True, eq=False)
class PendingMatmul:
    x: Buffer
    weight: Array
    """The weight is [inputs, outputs], as in ONNX."""
    scale: float | None = None
    """If the operands are FP8, this is their two scales multiplied together."""


@dataclass(frozen=True, eq=False)
class LazyTensor:
    """This stands for gelu(matmul + terms + bias), not yet computed. Its reader fuses as much of it as it can."""

    rows: int
    width: int
    terms: tuple[Addend, ...] = ()
    matmul: PendingMatmul | None = None
    bias: Array | None = None
    gelu: bool = False

    @classmethod
    def of(cls, buffer: Buffer) -> "LazyTensor":
        return cls(buffer.rows, buffer.width, (Addend(buffer),))

    @property
    def plain(self) -> bool:
        """Return whether the tensor is a single addend with nothing left to compute."""
        return len(self.terms) == 1 and self.matmul is None and self.bias is None and not self.gelu


@dataclass(frozen=True, eq=False)
class Fp8Copy:
    """This holds a result that a matmul reads in FP8. The kernel that computes it also rounds it, to save a pass."""

    buffer: Buffer
    scale: float
    only: bool
    """If this is true, nothing reads the result in FP16, and that copy is not written."""


def destinations(out: Buffer, fp8: Fp8Copy | None) -> tuple[Buffer | None, Buffer | None, float | None]:
    """Return the first arguments of a kernel that can write FP8: its output, the FP8 output, and the inverse scale."""
    return (None if fp8.only else out, fp8.buffer, 1 / fp8.scale) if fp8 else (out, None, None)
