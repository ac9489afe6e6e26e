"""Run a program on the CPU."""

from itertools import accumulate

import numpy as np

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.operators import build
from tachygraph_kernels.cpu.table import Block, encode, share_blocks
from tachygraph_kernels.cpu.threads import CpuJob, ThreadPool, aligned
from tachygraph_kernels.cpu.weights import Weights
from tachygraph_kernels.errors import DocumentError
from tachygraph_kernels.indices import Axis, Index
from tachygraph_kernels.program import Program
from tachygraph_kernels.rows import LENGTH, Array, Outputs, Rows

_MULTIPLICATIONS_PER_THREAD = 30_000_000
"""One helper thread is woken per this many multiplications, which take a core about a third of a millisecond."""
_ROWS, _TIME = map(steps.Header._fields.index, ("rows", "time"))


class _CompiledSteps:
    """This holds the encoded steps that compute some of a program's outputs."""

    def __init__(self, program: Program, outputs: tuple[str, ...], weights: Weights) -> None:
        self.builder = builder = build(program.needed(outputs), weights)
        results = {name: builder.dense(program.outputs[name]).address.block for name in outputs}
        storage = share_blocks(builder.steps, list(results.values()))
        self.results = {name: storage[block] for name, block in results.items()}
        self._table, patches = encode(builder.steps, storage)
        self.blocks = [each for each in patches if isinstance(each, Block)]
        self.indices = [each for each in patches if isinstance(each, Index)]
        axes = [each for each in patches if isinstance(each, Axis)]
        self.axes = list(
            dict.fromkeys([*axes, *(block.axis for block in self.blocks), *(index.axis for index in self.indices)])
        )
        in_order = [patches.get(each, []) for each in (*self.blocks, *self.indices, *self.axes)]
        self._patches = np.array([position for each in in_order for position in each])
        self._counts = np.array(list(map(len, in_order)))

    def bind(self, values: list[int], lengths: Array) -> Array:
        """Return the step table for one batch. `values` has its blocks' addresses, its indices' and its axes' sizes."""
        table = self._table.copy()
        table.reshape(-1)[self._patches] += np.array(values, np.int64).repeat(self._counts)
        for position in reversed(self.builder.loops):
            active = len(lengths) - np.bincount(lengths).cumsum()[:-1]
            loop = np.tile(table[position : position + 2], (len(active), 1))
            loop[:, _ROWS], loop[:, _TIME] = active.repeat(2), np.arange(len(loop)) // 2
            table = np.concatenate([table[:position], loop, table[position + 2 :]])
        return table


class CpuExecutor:
    """The executor packs a program's weights and runs its batches. Any number of threads may call it at once."""

    def __init__(self, program: Program, weights: Weights, pool: ThreadPool) -> None:
        self._program, self._weights, self._pool = program, weights, pool
        everything = tuple(program.outputs)
        self._compiled = {everything: _CompiledSteps(program, everything, weights)}
        self._workspaces: list[Array] = []
        weights.release()

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        """Run one batch, and return the named `outputs` in packed form."""
        if outputs not in self._compiled:
            self._compiled[outputs] = _CompiledSteps(self._program, outputs, self._weights)
        compiled = self._compiled[outputs]
        sizes = {axis: axis.size(rows) for axis in compiled.axes}
        indices = [_contiguous(index(rows)) for index in compiled.indices]
        if any(len(values) < sizes[index.axis] for index, values in zip(compiled.indices, indices, strict=True)):
            raise DocumentError("an input has fewer items than the batch's counts say")
        # A tile may read rows past the last one, although it discards their results.
        spans = ((sizes[block.axis] + 2 * steps.TILE_ROWS) * block.row_bytes for block in compiled.blocks)
        *starts, end = accumulate((steps.padded(span, steps.VECTOR_BYTES) for span in spans), initial=0)
        workspace = self._workspace(end)
        base = workspace.ctypes.data
        values = [*(base + start for start in starts), *(each.ctypes.data for each in indices), *sizes.values()]

        builder = compiled.builder
        work = sum(sizes[axis] * count for axis, count in builder.multiplications.items())
        attention = (steps.attention_scratch(int(keys.counts(rows).max()), head) for keys, head in builder.heads)
        self._pool.run(
            CpuJob(
                compiled.bind(values, rows.lengths),
                (workspace, indices, self._weights),
                slots=min(self._pool.threads, 1 + work // _MULTIPLICATIONS_PER_THREAD),
                scratch=max([builder.scratch, *attention]),
            )
        )

        results, ports = {}, self._program.signature.outputs
        for name, block in compiled.results.items():
            start, count = starts[compiled.blocks.index(block)], sizes[block.axis]
            found = workspace[start : start + count * block.row_bytes].view(np.float32)
            results[name] = found.reshape(count, *filter(None, [ports[name].width])).copy()
        # Ctrl-C skips this line, so a workspace that helper threads may still write to is never reused.
        self._workspaces.append(workspace)
        self._weights.used(rows.size(LENGTH))
        return results

    def _workspace(self, nbytes: int) -> Array:
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            return aligned(nbytes)
        return workspace if len(workspace) >= nbytes else aligned(nbytes + nbytes // 4)


def _contiguous(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32 if values.dtype.kind == "f" else np.int64)
