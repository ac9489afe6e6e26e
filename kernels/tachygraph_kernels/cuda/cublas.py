"""Run matmuls on cuBLASLt, with algorithms that are chosen by timing them."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver
from nvmath.bindings import cublasLt as lt

from tachygraph_kernels.cuda.status import call
from tachygraph_kernels.cuda.steps import FP8, Gemm, Memory
from tachygraph_kernels.errors import BackendError
from tachygraph_kernels.rows import Array

_TYPES = {"float32": 0, "float16": 2, FP8: 28}
_COMPUTE_FP32 = 68
_CANDIDATES = 6
_MIN_TIMED_ROWS = 8192
"""Timing loads every candidate's code, so it pays only for full batches: a power of two of at least this many rows."""


class _Shape(NamedTuple):
    rows: int
    width: int
    depth: int
    strides: tuple[int, int, int, int]
    operand_dtype: str
    dtype: str
    epilogue: int
    residual: bool


def _set(setter: Callable[..., None], handle: int, attribute: int, value: int, dtype: str) -> None:
    setter(handle, attribute, (held := np.array([value], dtype)).ctypes.data, held.nbytes)


class Cublas:
    WORKSPACE = 32 << 20

    def __init__(self, own: Callable[..., None]) -> None:
        """`own` is `Gpu.own`, which frees the handle in its context."""
        try:
            self._handle = lt.create()
        except Exception as error:  # The loader's errors share no base class.
            raise BackendError(f"cuBLASLt can't be loaded: {error}") from error
        own(self, lt.destroy, self._handle)
        self._made = ExitStack()
        weakref.finalize(self, self._made.close).atexit = False
        self._descriptors: dict[tuple[int, int], int] = {}
        self._layouts: dict[_Shape, list[int]] = {}
        self._algorithms: dict[_Shape, Array] = {}
        self._preference = lt.matmul_preference_create()
        self._made.callback(lt.matmul_preference_destroy, self._preference)
        names = lt.MatmulPreferenceAttribute
        _set(lt.matmul_preference_set_attribute, self._preference, names.MAX_WORKSPACE_BYTES, self.WORKSPACE, "u8")
        for alignment in "ABCD":
            _set(
                lt.matmul_preference_set_attribute,
                self._preference,
                names[f"MIN_ALIGNMENT_{alignment}_BYTES"],
                16,
                "u4",
            )
        # Partial sums stay in FP32.
        _set(lt.matmul_preference_set_attribute, self._preference, names.REDUCTION_SCHEME_MASK, 2, "u4")

    def bind(self, step: Gemm, stream: Any, workspace: Memory) -> Callable[[], None]:
        """Return a function that queues the matmul. A new shape may be timed here, on the step's buffers."""
        addend = step.residual or step.out
        epilogue = lt.Epilogue.BIAS if step.bias else lt.Epilogue.DEFAULT
        strides = step.weight.stride, step.x.stride, addend.stride, step.out.stride
        sizes = step.x.rows, step.weight.rows, step.x.width
        shape = _Shape(*sizes, strides, step.x.dtype, step.out.dtype, epilogue, bool(step.residual))
        descriptor = self._descriptor(epilogue, step.bias.address if step.bias else 0)
        a, b, c, d = layouts = self._layout(shape)
        scales = np.array([step.scale, shape.residual], np.float32)

        def queue(algorithm: Array) -> None:
            alpha, beta = scales.ctypes.data, scales[1:].ctypes.data
            operands = alpha, step.weight.address, a, step.x.address, b, beta, addend.address, c, step.out.address, d
            scratch = workspace.address, workspace.nbytes, int(stream)
            try:
                lt.matmul(self._handle, descriptor, *operands, algorithm.ctypes.data, *scratch)
            except lt.cuBLASLtError as error:
                raise BackendError(f"cuBLASLt failed on {shape}: {error}") from error

        if shape not in self._algorithms:
            full = shape.rows >= _MIN_TIMED_ROWS and shape.rows.bit_count() == 1
            found = self._candidates(descriptor, layouts, _CANDIDATES if full else 1)
            times = [_time(partial(queue, each), stream) for each in found] if len(found) > 1 else [0.0]
            self._algorithms[shape] = found[times.index(min(times))]
        return lambda: queue(self._algorithms[shape])

    def _descriptor(self, epilogue: int, bias: int) -> int:
        if (epilogue, bias) not in self._descriptors:
            made = lt.matmul_desc_create(_COMPUTE_FP32, _TYPES["float32"])
            self._made.callback(lt.matmul_desc_destroy, made)
            for name, value, dtype in (("TRANSA", 1, "i4"), ("EPILOGUE", epilogue, "u4"), ("BIAS_POINTER", bias, "u8")):
                _set(lt.matmul_desc_set_attribute, made, lt.MatmulDescAttribute[name], value, dtype)
            self._descriptors[epilogue, bias] = made
        return self._descriptors[epilogue, bias]

    def _layout(self, shape: _Shape) -> list[int]:
        """Return the four matrix layouts. cuBLASLt is column-major, so it computes the transpose, weight @ x.T."""
        if shape not in self._layouts:
            result = shape.dtype, shape.width, shape.rows
            matrices = *((shape.operand_dtype, shape.depth, size) for size in (shape.width, shape.rows)), result, result
            made = [
                lt.matrix_layout_create(_TYPES[dtype], rows, columns, stride)
                for (dtype, rows, columns), stride in zip(matrices, shape.strides, strict=True)
            ]
            for layout in made:
                self._made.callback(lt.matrix_layout_destroy, layout)
            self._layouts[shape] = made
        return self._layouts[shape]

    def _candidates(self, descriptor: int, layouts: list[int], count: int) -> list[Array]:
        # Each result is 96 bytes, of which the first 64 are the algorithm.
        results = np.zeros((count, 12), np.uint64)
        found = np.zeros(1, np.int32)
        try:
            lt.matmul_algo_get_heuristic(
                self._handle, descriptor, *layouts, self._preference, count, results.ctypes.data, found.ctypes.data
            )
        except lt.cuBLASLtError as error:
            raise BackendError(f"cuBLASLt has no algorithm for a matmul of this network: {error}") from error
        return list(results[: max(1, found[0])])


def _time(queue: Callable[[], None], stream: Any) -> float:
    """Return the shortest time of three runs, after a first run that loads the code."""
    events = [call(driver.cuEventCreate, 0) for _ in range(4)]
    try:
        for event in events:
            queue()
            call(driver.cuEventRecord, event, stream)
        call(driver.cuEventSynchronize, events[-1])
        return min(call(driver.cuEventElapsedTime, events[i], events[i + 1]) for i in range(3))
    finally:
        for event in events:
            driver.cuEventDestroy(event)
