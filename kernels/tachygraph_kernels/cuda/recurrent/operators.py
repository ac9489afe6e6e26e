"""Emit the launches of a recurrent program, for one batch of packed rows.

A result is a list of parts that lie side by side. Each part is some rows of a buffer, so gathering and concatenating
cost nothing until the result is stored. The list is empty for a state that the batch leaves out.
"""

from collections.abc import Callable, Hashable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tachygraph_kernels import program as p
from tachygraph_kernels.cuda.builder import CudaBuilder
from tachygraph_kernels.cuda.executor import bucket
from tachygraph_kernels.cuda.recurrent import schedule
from tachygraph_kernels.cuda.recurrent.memory import Recorder
from tachygraph_kernels.cuda.steps import Buffer, Launch, Memory
from tachygraph_kernels.cuda.tuning import power_of_two
from tachygraph_kernels.cuda.values import LazyTensor, PendingMatmul
from tachygraph_kernels.rows import Array, Rows, offsets_of


class Part(NamedTuple):
    buffer: Buffer
    picked: Array | None = None

    @property
    def rows(self) -> int:
        return self.buffer.rows if self.picked is None else len(self.picked)


class GpuContext(NamedTuple):
    """All the batches on one GPU share these properties and weights."""

    capability: int
    multiprocessors: int
    tuning: schedule.Tuning
    weights: dict[Hashable, Buffer]


Parts = list[Part]


class Emitter:
    def __init__(self, rows: Rows, lane: Recorder, context: GpuContext) -> None:
        self._rows, self._lane, self._context = rows, lane, context
        self._starts = offsets_of(rows.lengths)
        self._builder = CudaBuilder({}, context.capability, context.weights)
        self.results: dict[p.Op, Parts] = {}
        self._last_states: dict[p.Op, Parts] = {}
        self.begin(None)

    def begin(self, owner: Hashable) -> None:
        """Name the next buffers after `owner`, so that each keeps its role and its size from batch to batch."""
        self._names = ((owner, number) for number in count())

    def _new(self, rows: int, width: int, dtype: str) -> Buffer:
        return self._lane.buffer(next(self._names), rows, width, dtype)

    def send(self, values: Array) -> Buffer:
        return self._lane.send(next(self._names), values)

    def store(self, parts: Parts, dtype: str, *, capacity: int = 0) -> Buffer:
        out, column = self._new(capacity or parts[0].rows, sum(part.buffer.width for part in parts), dtype), 0
        for part in parts:
            x, index = part.buffer, None if part.picked is None else self.send(part.picked)
            sizes = {"WIDTH": x.width, "OUT_STRIDE": out.stride, "X_STRIDE": x.stride, "COLUMNS": power_of_two(x.width)}
            arguments = out.part(column=column, width=x.width), x, index, self._lane.faults
            self._lane.run(Launch("readout.move", (part.rows,), arguments, sizes))
            column += x.width
        return out

    def input(self, op: p.FloatInput) -> Parts:
        given = self._rows.inputs.get(op.name)
        return [] if given is None else [Part(self.send(given))]

    def columns(self, op: p.Columns) -> Parts:
        return [Part(part.buffer.part(column=op.start, width=op.width)) for part in self.results[op.x]]

    def concat(self, op: p.Concat) -> Parts:
        return [part for each in op.parts for part in self.results[each]]

    def gather(self, op: p.Gather) -> Parts:
        assert isinstance(op.source, p.Op)
        return [Part(part.buffer, op.index(self._rows)) for part in self.results[op.source]]

    def linear(self, op: p.Linear) -> Parts:
        x = self.results[op.x]
        rows = x[0].rows
        capacity = bucket(rows)  # cuBLASLt chooses an algorithm for each shape, so shapes are kept few.
        matmul = PendingMatmul(self.store(x, "float16", capacity=capacity), op.weight)
        tensor = LazyTensor(capacity, op.width, matmul=matmul, bias=op.bias)
        out = self._builder.store(tensor, self._new(capacity, tensor.width, "float16"))
        self._lane.run(*self._builder.steps)
        self._builder.steps.clear()
        return [Part(out.part(rows=rows))]

    def bits(self, op: p.Bits) -> Parts:
        x = self.results[op.logits][0].buffer
        out, sizes = self._new(x.rows, 1, "float32"), {"WIDTH": x.width, "STRIDE": x.stride}
        arguments = out, x, self.send(op.targets(self._rows))
        self._lane.run(Launch("readout.bits", (x.rows,), arguments, sizes | {"COLUMNS": power_of_two(x.width)}))
        return [Part(out)]

    def lstm(self, op: p.Lstm) -> Parts:
        lane, tuning, units, state = self._lane, self._context.tuning, op.width, self.results[op.state]
        width, rows, tokens = schedule.padded(units), len(self._rows), int(self._starts[-1])
        variants = tuning.persistent if tuning.fits_on_chip(width, self._context.multiprocessors) else ()
        plan = self._builder.once(variants, lambda: schedule.schedule(self._rows.lengths, tuning.tiers, variants))
        sentences = self._builder.once("sentences", lambda: self.send(plan.sentences))
        states, cells = self._new(tokens + rows, width, "float16"), self._new(rows, width, "float32")
        sizes = {"H": units, "P": width}

        first = state[0].buffer if state else None
        awaited = (plan.persistent[0].active, plan.persistent[0].begin) if plan.persistent else (0, 0)
        arguments: tuple[Any, ...] = states, cells, first, sentences, tokens, *awaited
        constants = sizes | {"STRIDE": first.stride if first else 0, "COLUMNS": power_of_two(width)}
        lane.run(Launch("lstm.start", (rows, -(-self._context.multiprocessors // rows)), arguments, constants))

        inputs = self.results[op.table][0].buffer if isinstance(op.table, p.Op) else self._builder.weight(op.table)
        shared = (
            states,
            cells,
            self._recurrent(op.weight),
            inputs,
            self.send(op.ids(self._rows)),
            sentences,
            lane.faults,
        )
        for tier, blocks in plan.tiled:
            sent = self.send(np.concatenate([blocks.ravel(), np.zeros(len(blocks) + 1, int)]))
            arguments = *shared, sent, sent.part(row=blocks.size), tokens
            constants = sizes | {"ROWS": tier.rows, "UNITS": tier.units, "DEPTH": min(tier.depth, width & -width)}
            grid = (len(blocks) * width // tier.units,)
            lane.run(Launch("lstm.tiled_steps", grid, arguments, constants, tier.warps, tier.stages))
        slices = min(8, width // 64)
        for variant, *span in plan.persistent:
            arguments, grid = (*shared, tokens, *span), (width // tuning.units_per_program,)
            constants = sizes | {
                "ROWS": variant.rows,
                "UNITS": tuning.units_per_program,
                "SLICES": slices,
                "HELD": variant.held,
            }
            lane.run(Launch("lstm.persistent_steps", grid, arguments, constants, slices, 1, cooperative=True))

        states = states.part(rows=tokens, width=units)
        self._last_states[op] = [Part(states, self._starts[1:] - 1), Part(cells.part(width=units))]
        return [Part(states)]

    def lstm_state(self, op: p.LstmState) -> Parts:
        return self._last_states[op.lstm]

    def _recurrent(self, weight: Array) -> Buffer:
        """Convert a recurrent weight [units, 4 * units] to the kernels' padded layout, [gate, unit, input]."""
        key, units, width = ("recurrent", weight.ctypes.data), len(weight), schedule.padded(len(weight))

        def content() -> Array:
            by_gate = np.zeros((4, width, width), np.float16)
            by_gate[:, :units, :units] = weight.astype(np.float16).T.reshape(4, units, units)
            return by_gate

        if key not in self._context.weights:
            memory = Memory(8 * width * width, content=content)
            self._context.weights[key] = Buffer(memory, "float16", 4 * width, width, width)
        return self._context.weights[key]


RULES: dict[type, Callable[[Emitter, Any], Parts]] = {
    p.FloatInput: Emitter.input,
    p.Columns: Emitter.columns,
    p.Concat: Emitter.concat,
    p.Gather: Emitter.gather,
    p.Linear: Emitter.linear,
    p.Bits: Emitter.bits,
    p.Lstm: Emitter.lstm,
    p.LstmState: Emitter.lstm_state,
}
