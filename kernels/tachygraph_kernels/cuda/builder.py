"""Collects the steps of one size bucket, and fuses what is pending into as few kernels as it can."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.steps import Buffer, Gemm, Launch, Memory, Step
from tachygraph_kernels.cuda.values import Fp8Copy, Product, Tensor, Term, destinations
from tachygraph_kernels.indices import Axis, Index
from tachygraph_kernels.program import Norm, Op
from tachygraph_kernels.rows import Array, Rows

OfBatch = Callable[[Rows], Array]


class Builder:
    """`weights` is shared by all buckets of a network."""

    def __init__(self, capacities: Mapping[str, int], capability: int, weights: dict[Hashable, Buffer]) -> None:
        self.tensors: dict[Op, Tensor] = {}
        self.fp8: dict[Op, Fp8Copy] = {}
        self.steps: list[Step] = []
        self.uploads: list[tuple[Buffer, OfBatch]] = []
        self._capacities, self._capability = capacities, capability
        self._weights = weights
        self._memo: dict[Hashable, Any] = {}

    def capacity(self, axis: Axis) -> int:
        """The rows that the bucket has room for."""
        return self._capacities[axis.name] // axis.group

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def weight(self, values: Array, dtype: str = "float16", *, transpose: bool = False) -> Buffer:
        """A weight of the graph, or a view of one, on the device. Axes after the first are flattened."""
        values = values.T if transpose else values
        key = values.ctypes.data, values.shape, values.strides, dtype
        if key not in self._weights:
            rows = len(values) if values.ndim > 1 else 1
            memory = Memory(values.size * np.dtype(dtype).itemsize, content=lambda: values.astype(dtype, order="C"))
            self._weights[key] = Buffer(memory, dtype, rows, values.size // rows, values.size // rows)
        return self._weights[key]

    def upload(self, values: OfBatch, rows: int, width: int = 1) -> Buffer:
        """32-bit integers that the host works out for each batch. Rows that it leaves are zero."""
        self.uploads.append((Buffer.new(rows, width, "int32"), values))
        return self.uploads[-1][0]

    def index(self, index: Index) -> Buffer:
        return self.once(index, lambda: self.upload(index, self.capacity(index.axis)))

    def launch(
        self, kernel: str, grid: tuple[int, ...], *arguments: Any, warps: int = 4, stages: int = 3, **constants: Any
    ) -> None:
        """The first buffer is the kernel's output. Its last constant is OVERLAP, for `await_inputs`."""
        overlap = self._capability >= 90 and (arguments[0] or arguments[1]).rows <= tuning.OVERLAP_UP_TO
        self.steps.append(Launch(kernel, grid, arguments, constants | {"OVERLAP": overlap}, warps, stages))

    def buffer(self, tensor: Tensor, dtype: str = "float16") -> Buffer:
        """The tensor, computed once. Its rows may be strided."""
        if tensor.plain and not tensor.terms[0].index and tensor.terms[0].buffer.dtype == dtype:
            return tensor.terms[0].buffer
        return self.once((tensor, dtype), lambda: self.store(tensor, Buffer.new(tensor.rows, tensor.width, dtype)))

    def result(self, op: Op, dtype: str = "float16") -> Buffer:
        return self.buffer(self.tensors[op], dtype)

    def settled(self, tensor: Tensor) -> Tensor:
        return Tensor.of(self.buffer(tensor))

    def term(self, op: Op) -> Term:
        """The result as one term of a sum."""
        tensor = self.current(self.tensors[op])
        return (tensor if tensor.plain else self.settled(tensor)).terms[0]

    def current(self, tensor: Tensor) -> Tensor:
        """Settled if something has already computed it, so that it is not computed again."""
        return self.settled(tensor) if (tensor, "float16") in self._memo else tensor

    def gather(self, source: Buffer, index: Index) -> Tensor:
        """The rows that `index` names, counted through the whole packed batch."""
        return Tensor(self.capacity(index.axis), source.width, (Term(source, index),))

    def store(self, tensor: Tensor, out: Buffer, norm: Norm | None = None, fp8: Fp8Copy | None = None) -> Buffer:
        """Compute the tensor, and its layer norm if one is given, into `out`."""
        tensor = self.current(tensor)
        terms, bias, parts = list(tensor.terms), tensor.bias, 1
        if product := tensor.product:
            if not terms and not norm:
                self._multiply(product, out, bias, gelu=tensor.gelu, fp8=fp8)
                return out
            if self._on_cublas(product, "float16"):
                residual = terms.pop().buffer if terms and _addable(terms[-1]) else None
                partial = Buffer.new(out.rows, out.width, "float16")
                self._multiply(product, partial, bias, residual=residual)
                bias = None
            else:
                parts = tuning.product(out.rows, out.width, product.x.width, may_split=True).parts
                partial = Buffer.new(out.rows, parts * out.width, "float32")
                self._multiply(product, partial, None)
            terms.insert(0, Term(partial))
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

    def _on_cublas(self, product: Product, dtype: str) -> bool:
        x = product.x
        sizes = *(size * x.itemsize for size in (*product.weight.shape, x.stride)), x.offset
        return x.rows > tuning.SHORT and dtype == "float16" and all(size % 16 == 0 for size in sizes)

    def _multiply(
        self,
        product: Product,
        out: Buffer,
        bias: Array | None,
        *,
        gelu: bool = False,
        residual: Buffer | None = None,
        fp8: Fp8Copy | None = None,
    ) -> None:
        """An `out` that is several times as wide as the product takes that many partial sums."""
        x, weight = product.x, self.weight(product.weight, product.x.dtype, transpose=True)
        # cuBLASLt's GELU is the tanh form, which alone moves roberta-base's outputs by 4e-3 of an allowed 5e-3.
        if not gelu and self._on_cublas(product, out.dtype) and _addable(Term(out)):
            added = None if bias is None else self.weight(bias)
            self.steps.append(Gemm(x, weight, out, added, residual, product.scale or 1.0))
            return
        tiles = tuning.product(x.rows, weight.rows, x.width, may_split=out.width > weight.rows, itemsize=x.itemsize)
        self.launch(
            "product.product",
            (-(-weight.rows // tiles.columns), -(-x.rows // tiles.rows), tiles.parts),
            *destinations(out, fp8),
            x,
            weight,
            product.scale,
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


def _addable(term: Term) -> bool:
    """cuBLASLt can take it as an operand."""
    buffer = term.buffer
    return not term.index and buffer.dtype == "float16" and buffer.stride % 8 == 0 and buffer.offset % 16 == 0
