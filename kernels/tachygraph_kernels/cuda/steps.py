"""What a launch plan is made of. Steps are plain data, so a plan can be made, compiled and checked with no GPU."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from tachygraph_kernels.rows import Array

FP8 = "float8_e4m3fn"
"""NumPy knows this type once onnx is imported."""


@dataclass(eq=False)
class Memory:
    nbytes: int
    address: int = 0
    """Set when the memory is placed."""
    content: Callable[[], Array] | None = None
    """Gives a weight's values, when they are uploaded."""


@dataclass(frozen=True, slots=True)
class Buffer:
    """A row-major matrix in device or pinned memory."""

    memory: Memory
    dtype: str
    rows: int
    width: int
    stride: int
    offset: int = 0
    """In bytes."""

    @classmethod
    def new(cls, rows: int, width: int, dtype: str, *, address: int = 0) -> Self:
        return cls(Memory(rows * width * np.dtype(dtype).itemsize, address), dtype, rows, width, width)

    @classmethod
    def over(cls, array: Array) -> Self:
        """A contiguous host array, which the caller keeps alive."""
        return cls.new(len(array), array[:1].size, array.dtype.name, address=array.ctypes.data)

    @property
    def address(self) -> int:
        return self.memory.address + self.offset

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return ((self.rows - 1) * self.stride + self.width) * self.itemsize

    def part(self, *, row: int = 0, rows: int | None = None, column: int = 0, width: int | None = None) -> Self:
        return replace(
            self,
            offset=self.offset + (row * self.stride + column) * self.itemsize,
            rows=self.rows - row if rows is None else rows,
            width=self.width - column if width is None else width,
        )


@dataclass(frozen=True, slots=True)
class Launch:
    """A Triton kernel, named "module.function" within `kernels`, so that serving from cubins needs no Triton.

    `arguments` are its leading parameters: buffers, 32-bit integers and floats, or None for a pointer that it
    can do without. A true constant OVERLAP lets it start before the kernel ahead has ended (see kernels/overlap.py).
    """

    kernel: str
    grid: tuple[int, ...]
    arguments: tuple[Buffer | int | float | None, ...]
    constants: Mapping[str, Any] = field(default_factory=dict)
    warps: int = 4
    stages: int = 3
    cooperative: bool = False
    """All its programs must be resident at once. The driver refuses the launch if they can't be."""

    @property
    def buffers(self) -> list[Buffer]:
        return [each for each in self.arguments if isinstance(each, Buffer)]


@dataclass(frozen=True, slots=True)
class Gemm:
    """out = scale * x @ weight.T + bias + residual on cuBLASLt. Both factors are FP16, or both FP8."""

    x: Buffer
    weight: Buffer
    out: Buffer
    bias: Buffer | None = None
    residual: Buffer | None = None
    scale: float = 1.0

    @property
    def buffers(self) -> list[Buffer]:
        return [each for each in (self.x, self.weight, self.out, self.bias, self.residual) if each]


@dataclass(frozen=True, slots=True)
class Copy:
    """Contiguous bytes, in any direction."""

    target: Buffer
    source: Buffer

    @property
    def buffers(self) -> list[Buffer]:
        return [self.target, self.source]


Step = Launch | Gemm | Copy


class Stream(Protocol):
    """A queue of steps, for one thread at a time."""

    def run(self, steps: list[Step]) -> None:
        """Queue the steps."""

    def capture(self, steps: list[Step]) -> Callable[[], None]:
        """A function that queues all the steps at once."""

    def in_turn(self, queue: Callable[[], None]) -> None:
        """Queue work that starts only when what other streams queued this way has ended."""

    def wait(self) -> None: ...


class Device(Protocol):
    capability: int
    multiprocessors: int

    def allocate(self, nbytes: int) -> Memory:
        """Device memory, freed when the result is dropped."""

    def pinned(self, nbytes: int) -> Array:
        """Host bytes that the device can reach, freed when the result and its views are dropped."""

    def upload(self, values: Array) -> Buffer: ...

    def prepare(self, steps: list[Step]) -> None:
        """Load the steps' kernels, compiling together those that no cache has."""

    def stream(self) -> Stream: ...
