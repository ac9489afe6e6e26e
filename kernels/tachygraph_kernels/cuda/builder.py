"""Collect the steps of one size bucket, and fuse pending operations into as few kernels as possible."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.steps import Buffer, Gemm, Launch, Memory, Step
from tachygraph_kernels.cuda.values import Addend, Fp8Copy, LazyTensor, PendingMatmul, destinations
from tachygraph_kernels.indices import Axis, Index
from tachygraph_kernels.program import Norm, Op
from tachygraph_kernels.rows import Array, Rows

BatchFunction = Callable[[Rows], Array]


class CudaBuilder:
    """The builder collects one bucket's steps. `capacities` has its rows on each axis; all buckets share `weights`."""

    def __init__(self, capacities: Mapping[str, int], capability: int, weights: dict[Hashable, Buffer]) -> None:
        self.tensors: dict[Op, LazyTensor] = {}
        self.fp8: dict[Op, Fp8Copy] = {}
        self.steps: list[Step] = []
        self.uploads: list[tuple[Buffer, BatchFunction]] = []
        self._capacities, self._capability = capacities, capability
        self._weights = weights
        self._memo: dict[Hashable, Any] = {}

    def capacity(self, axis: Axis) -> int:
        """Return the number of rows that the bucket has room for on `axis`."""
        return self._capacities[axis.name] // axis.group

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Return the result of `make`, which is called only the first time that `key` is seen."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def weight(self, values: Array, dtype: str = "float16", *, transpose: bool = False) -> Buffer:
        """Return the device buffer for a weight, or for a view of one. Axes after the first are flattened."""
        values = values.T if transpose else values
        key = values.ctypes.data, values.shape, values.strides, dtype
        if key not in self._weights:
            rows = len(values) if values.ndim > 1 else 1
            memory = Memory(values.size * np.dtype(dtype).itemsize, content=lambda: values.astype(dtype, order="C"))
            self._weights[key] = Buffer(memory, dtype, rows, values.size // rows, values.size // rows)
        return self._weights[key]

    def upload(self, values: BatchFunction, rows: int, width: int = 1) -> Buffer:
        """Add an int32 input that the host computes for each batch with `values`. Any remaining rows are zero."""
        self.uploads.append((Buffer.new(rows, width, "int32"), values))
        return self.uploads[-1][0]

    def index(self, index: Index) -> Buffer:
        return self.once(index, lambda: self.upload(index, self.capacity(index.axis)))

    def launch(
        self, kernel: str, grid: tuple[int, ...], *arguments: Any, warps: int = 4, stages: int = 3, **constants: Any
    ) -> None:
        """Append a Triton launch. Its first buffer must be its output, and its last constant OVERLAP is set here."""
        overlap = self._capability >= 90 and (arguments[0] or arguments[1]).rows <= tuning.OVERLAP_MAX_ROWS
        self.steps.append(Launch(kernel, grid, arguments, constants | {"OVERLAP": overlap}, warps, stages))

    def buffer(self, tensor: LazyTensor, dtype: str = "float16") -> Buffer:
        """Compute `tensor` unless that has been done, and return its buffer, whose rows may be strided."""
        if tensor.plain and not tensor.terms[0].index and tensor.terms[0].buffer.dtype == dtype:
            return tensor.terms[0].buffer
        return self.once((tensor, dtype), lambda: self.store(tensor, Buffer.new(tensor.rows, tensor.width, dtype)))

    def result(self, op: Op, dtype: str = "float16") -> Buffer:
        return self.buffer(self.tensors[op], dtype)

    def computed(self, tensor: LazyTensor) -> LazyTensor:
        return LazyTensor.of(self.buffer(tensor))

    def term(self, op: Op) -> Addend:
        """Return the result of `op` as one addend of a sum, and compute it first if it is more than that."""
        tensor = self.current(self.tensors[op])
        return (tensor if tensor.plain else self.computed(tensor)).terms[0]

    def current(self, tensor: LazyTensor) -> LazyTensor:
        """Return the computed form of `tensor` if there is one, so that it is not computed twice."""
        return self.computed(tensor) if (tensor, "float16") in self._memo else tensor

    def gather(self, source: Buffer, index: Index) -> LazyTensor:
        """Select the rows of `source` that `index` names. The row numbers count through the whole packed batch."""
        return LazyTensor(self.capacity(index.axis), source.width, (Addend(source, index),))

    def store(self, tensor: LazyTensor, out: Buffer, norm: Norm | None = None, fp8: Fp8Copy | None = None) -> Buffer:
        """Compute `tensor` into `out`. Apply `norm` if it is given, and write the copy `fp8` too if that is given."""
        tensor = self.current(tensor)
        terms, bias, parts = list(tensor.terms), tensor.bias, 1
        if matmul := tensor.matmul:
            if not terms and not norm:
                self._emit_matmul(matmul, out, bias, gelu=tensor.gelu, fp8=fp8)
                return out
            if self._on_cublas(matmul, "float16"):
                residual = terms.pop().buffer if terms and _addable(terms[-1]) else None
                partial = Buffer.new(out.rows, out.width, "float16")
                self._emit_matmul(matmul, partial, bias, residual=residual)
                bias = None
            else:
                parts = tuning.matmul(out.rows, out.width, matmul.x.width, may_split=True).parts
                partial = Buffer.new(out.rows, parts * out.width, "float32")
                self._emit_matmul(matmul, partial, None)
            terms.insert(0, Addend(partial))
        a, b = (*terms, None)[:2]
        assert a and len(terms) <= 2
        vectors = bias, *(norm[:2] if norm else (None, None))
        tiles = tuning.rowwise(out.rows, out.width)
        self.launch(
            "rowwise.combine",
            (-(-out.rows // tiles.rows),),
            *destinations(out, fp8),
            a.buffer,
            a.index and self.index(a.index),
            b and b.buffer,
            b and b.index and self.index(b.index),
            *(None if vector is None else self.weight(vector, "float32") for vector in vectors),
            out.rows,
            warps=tiles.warps,
            WIDTH=out.width,
            OUT_STRIDE=out.stride,
            A_STRIDE=a.buffer.stride,
            B_STRIDE=b.buffer.stride if b else 0,
            PARTS=parts,
            GELU=tensor.gelu,
            EPSILON=norm.epsilon if norm else 0.0,
            ROWS=tiles.rows,
            COLUMNS=tiles.columns,
        )
        return out

    def _on_cublas(self, matmul: PendingMatmul, dtype: str) -> bool:
        x = matmul.x
        sizes = *(size * x.itemsize for size in (*matmul.weight.shape, x.stride)), x.offset
        return x.rows > tuning.FEW_ROWS and dtype == "float16" and all(size % 16 == 0 for size in sizes)

    def _emit_matmul(
        self,
        matmul: PendingMatmul,
        out: Buffer,
        bias: Array | None,
        *,
        gelu: bool = False,
        residual: Buffer | None = None,
        fp8: Fp8Copy | None = None,
    ) -> None:
        """Emit a matmul. If `out` is several times as wide as the result, it takes that many split-K partial sums."""
        x, weight = matmul.x, self.weight(matmul.weight, matmul.x.dtype, transpose=True)
        # cuBLASLt's GELU is the tanh form, which alone moves roberta-base's outputs by 4e-3 of an allowed 5e-3.
        if not gelu and self._on_cublas(matmul, out.dtype) and _addable(Addend(out)):
            added = None if bias is None else self.weight(bias)
            self.steps.append(Gemm(x, weight, out, added, residual, matmul.scale or 1.0))
            return
        tiles = tuning.matmul(x.rows, weight.rows, x.width, may_split=out.width > weight.rows, itemsize=x.itemsize)
        self.launch(
            "matmul.matmul",
            (-(-weight.rows // tiles.columns), -(-x.rows // tiles.rows), tiles.parts),
            *destinations(out, fp8),
            x,
            weight,
            matmul.scale,
            None if bias is None else self.weight(bias, "float32"),
            x.rows,
            warps=tiles.warps,
            stages=tiles.stages,
            N=weight.rows,
            K=x.width,
            X_STRIDE=x.stride,
            OUT_STRIDE=out.stride,
            PARTS=tiles.parts,
            GELU=gelu,
            BM=tiles.rows,
            BN=tiles.columns,
            BK=tiles.depth,
        )


def _addable(term: Addend) -> bool:
    """Return whether cuBLASLt can add `term` to a matmul, which takes aligned FP16 rows with no gather."""
    buffer = term.buffer
    return not term.index and buffer.dtype == "float16" and buffer.stride % 8 == 0 and buffer.offset % 16 == 0
