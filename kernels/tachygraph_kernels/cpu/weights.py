"""Hold a program's weights in the layout that the kernels read."""

from collections.abc import Hashable, Sequence

import numpy as np

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.isa import InstructionSet
from tachygraph_kernels.cpu.steps import LANES, Header, Matrix, Pack, Quantised, padded
from tachygraph_kernels.cpu.table import encode
from tachygraph_kernels.cpu.threads import CpuJob, ThreadPool, aligned
from tachygraph_kernels.graph import Graph
from tachygraph_kernels.program import HADAMARD_BLOCK
from tachygraph_kernels.rows import Array

_MIN_MAPPED_BYTES = 32 << 20
"""A table of at least this many bytes stays memory-mapped, because a batch reads few of its rows."""
_RELEASE_TOKENS = 1024
_CHUNK = 64 << 20


class Weights:
    """Each weight is packed or copied once and kept. The mapped pages that it came from are then released."""

    def __init__(self, isa: InstructionSet, pool: ThreadPool, graphs: Sequence[Graph]) -> None:
        self.isa, self._pool, self._graphs = isa, pool, graphs
        self._kept: dict[Hashable, Array] = {}
        self._free = aligned(0)
        self._mapped, self._tokens = False, 0

    def release(self) -> None:
        for graph in self._graphs:
            graph.release()

    def used(self, tokens: int) -> None:
        """Count a batch's tokens, and release the mapped tables at intervals so that they stay mostly on disk."""
        self._tokens += tokens
        if self._mapped and self._tokens >= _RELEASE_TOKENS:
            self._tokens = 0
            self.release()

    def floats(self, values: Array | None) -> int:
        """Return the address of a vector or a table in FP32, or 0 for None."""
        if values is None:
            return 0
        if (key := _key(values)) not in self._kept:
            large = values.nbytes >= _MIN_MAPPED_BYTES
            self._kept[key] = np.array(values, np.float32, order="C", copy=None if large else True)
            self._mapped |= large
        return self._kept[key].ctypes.data

    def table(self, values: Array) -> Matrix:
        return Matrix(self.floats(values), 4 * values.shape[1])

    def panels(self, weight: Array, bias: Array | None, scales: Array | None = None) -> Quantised:
        """Quantise and pack a matmul's weight, which is [inputs, outputs]. With `scales`, it is int8 already."""
        (depth, width), key = weight.shape, ("panels", _key(weight), self.floats(bias))
        # Without VNNI, no exact instruction multiplies bytes faster than int16, so the bytes are widened.
        per_word = 4 if scales is not None and self.isa.vnni else 2
        words, count = padded(depth, HADAMARD_BLOCK) // per_word, padded(width, steps.PART_COLUMNS) // LANES
        stride, new = words * steps.VECTOR_BYTES + steps.PANEL_TAIL, key not in self._kept
        if new:
            self._kept[key] = self._allocate(count * stride)
        out = Quantised(self._kept[key].ctypes.data, stride, words, per_word)
        if new:
            weight = np.ascontiguousarray(weight, np.float32 if scales is None else np.int8)
            source = Matrix(weight.ctypes.data, weight.strides[0])
            step = Pack(source, depth, width, self.floats(scales), self.floats(bias), out)
            table, _ = encode([(Header(steps.KERNELS.index(Pack), 1, 1, count, 0), step)], {})
            slots = min(self._pool.threads, 1 + weight.size // 100_000)
            self._pool.run(CpuJob(table, (weight, self), slots=slots, scratch=steps.matmul_scratch(words, 0)))
            self.release()
        return out

    def _allocate(self, nbytes: int) -> Array:
        """Carve `nbytes` out of a large shared chunk, which NumPy asks the system to back with huge pages."""
        if len(self._free) < nbytes:
            self._free = aligned(max(nbytes, _CHUNK if nbytes > _CHUNK // 256 else 0))
        block, self._free = self._free[:nbytes], self._free[nbytes:]
        return block


def _key(values: Array) -> Hashable:
    return values.ctypes.data, values.shape, values.strides
