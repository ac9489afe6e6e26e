"""A program's weights, as the kernels read them."""

from collections.abc import Hashable, Sequence

import numpy as np

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.isa import InstructionSet
from tachygraph_kernels.cpu.steps import LANES, Header, Matrix, Pack, Rounded, padded
from tachygraph_kernels.cpu.table import encode
from tachygraph_kernels.cpu.team import Job, Team, aligned
from tachygraph_kernels.graph import Graph
from tachygraph_kernels.program import HADAMARD_BLOCK
from tachygraph_kernels.rows import Array

_MAPPED_FROM = 32 << 20
"""A table of so many bytes stays in its file, since a batch reads few of its rows."""
_RELEASE_TOKENS = 1024
_CHUNK = 64 << 20


class Weights:
    """Packs or copies each weight once, and keeps it. The pages of the graphs' files are given back once read."""

    def __init__(self, isa: InstructionSet, team: Team, graphs: Sequence[Graph]) -> None:
        self.isa, self._team, self._graphs = isa, team, graphs
        self._kept: dict[Hashable, Array] = {}
        self._free = aligned(0)
        self._mapped, self._tokens = False, 0

    def release(self) -> None:
        for graph in self._graphs:
            graph.release()

    def used(self, tokens: int) -> None:
        """Count a batch. Over a corpus, the whole of a mapped table would otherwise become resident."""
        self._tokens += tokens
        if self._mapped and self._tokens >= _RELEASE_TOKENS:
            self._tokens = 0
            self.release()

    def floats(self, values: Array | None) -> int:
        """The address of a vector or a table, or 0 for None."""
        if values is None:
            return 0
        if (key := _key(values)) not in self._kept:
            large = values.nbytes >= _MAPPED_FROM
            self._kept[key] = np.array(values, np.float32, order="C", copy=None if large else True)
            self._mapped |= large
        return self._kept[key].ctypes.data

    def table(self, values: Array) -> Matrix:
        return Matrix(self.floats(values), 4 * values.shape[1])

    def panels(self, weight: Array, bias: Array | None, scales: Array | None = None) -> Rounded:
        """A matmul's weight, [inputs, outputs], rounded and packed. With `scales` it is int8 already."""
        (depth, width), key = weight.shape, ("panels", _key(weight), self.floats(bias))
        # Without VNNI, no instruction multiplies bytes faster than int16 and exactly, so they are widened.
        per_word = 4 if scales is not None and self.isa.vnni else 2
        words, count = padded(depth, HADAMARD_BLOCK) // per_word, padded(width, steps.PART_COLUMNS) // LANES
        stride, new = words * steps.VECTOR_BYTES + steps.PANEL_TAIL, key not in self._kept
        if new:
            self._kept[key] = self._allocate(count * stride)
        out = Rounded(self._kept[key].ctypes.data, stride, words, per_word)
        if new:
            weight = np.ascontiguousarray(weight, np.float32 if scales is None else np.int8)
            source = Matrix(weight.ctypes.data, weight.strides[0])
            step = Pack(source, depth, width, self.floats(scales), self.floats(bias), out)
            table, _ = encode([(Header(steps.KERNELS.index(Pack), 1, 1, count, 0), step)], {})
            seats = min(self._team.threads, 1 + weight.size // 100_000)
            self._team.run(Job(table, (weight, self), seats=seats, scratch=steps.matmul_scratch(words, 0)))
            self.release()
        return out

    def _allocate(self, nbytes: int) -> Array:
        """Weights share large blocks, which NumPy asks the system to back with huge pages."""
        if len(self._free) < nbytes:
            self._free = aligned(max(nbytes, _CHUNK if nbytes > _CHUNK // 256 else 0))
        block, self._free = self._free[:nbytes], self._free[nbytes:]
        return block


def _key(values: Array) -> Hashable:
    return values.ctypes.data, values.shape, values.strides
