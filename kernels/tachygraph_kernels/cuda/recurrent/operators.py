"""The operators of a recurrent graph, on one batch of packed rows.

Integer tensors are NumPy arrays on the host. A float tensor is a list of parts that lie side by side, each some
rows of a buffer, so that picking and concatenating cost nothing until a result is delivered.
"""

from collections.abc import Hashable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tachygraph_kernels.cuda.builder import Builder
from tachygraph_kernels.cuda.plan import bucket
from tachygraph_kernels.cuda.recurrent import schedule
from tachygraph_kernels.cuda.recurrent.memory import Recorder
from tachygraph_kernels.cuda.steps import Buffer, Launch, Memory
from tachygraph_kernels.cuda.tuning import power_of_two
from tachygraph_kernels.cuda.values import Axis, Product, Tensor
from tachygraph_kernels.rows import LENGTH, Array, Rows, edges


class Part(NamedTuple):
    buffer: Buffer
    picked: Array | None = None

    @property
    def rows(self) -> int:
        return self.buffer.rows if self.picked is None else len(self.picked)


class Integers(NamedTuple):
    values: Array
    axis: str = LENGTH


class Target(NamedTuple):
    """What all batches on one GPU share."""

    capability: int
    multiprocessors: int
    tuning: schedule.Tuning
    weights: dict[Hashable, Buffer]


Floats = list[Part]


class Operators:
    """A method for each operator, named as in the graph."""

    def __init__(self, rows: Rows, lane: Recorder, target: Target) -> None:
        self._rows, self._lane, self._target = rows, lane, target
        self._starts = edges(rows.lengths)
        self._builder = Builder(Axis(len(rows), lambda _: rows.lengths), target.capability, target.weights)
        self.begin(None)

    def begin(self, node: Hashable) -> None:
        """Buffers are named after their node, so that each keeps its role, and its size, from batch to batch."""
        self._names = ((node, number) for number in count())

    def _new(self, rows: int, width: int, dtype: str) -> Buffer:
        return self._lane.buffer(next(self._names), rows, width, dtype)

    def send(self, values: Array) -> Buffer:
        return self._lane.send(next(self._names), values)

    def store(self, parts: Floats, dtype: str, *, capacity: int = 0) -> Buffer:
        out, column = self._new(capacity or parts[0].rows, sum(part.buffer.width for part in parts), dtype), 0
        for part in parts:
            x, index = part.buffer, None if part.picked is None else self.send(part.picked)
            sizes = {"WIDTH": x.width, "OUT_STRIDE": out.stride, "X_STRIDE": x.stride, "COLUMNS": power_of_two(x.width)}
            arguments = out.part(column=column, width=x.width), x, index, self._lane.faults
            self._lane.run(Launch("readout.move", (part.rows,), arguments, sizes))
            column += x.width
        return out

    def Gather(self, x: Integers, column: Array, *, axis: int) -> tuple[Integers]:
        return (Integers(x.values[:, column], x.axis),)

    def Split(self, x: Floats | None, sizes: Array, *, axis: int) -> list[Floats | None]:
        places = zip(edges(sizes).tolist(), sizes.tolist(), strict=False)
        return [x and [Part(x[0].buffer.part(column=column, width=width))] for column, width in places]

    def Concat(self, *tensors: Floats, axis: int) -> tuple[Floats]:
        return ([part for parts in tensors for part in parts],)

    def Identity(self, x: Any) -> tuple[Any]:
        return (x,)

    def Pick(self, x: Floats, positions: Integers) -> tuple[Floats]:
        index = positions.values + self._starts[:-1].repeat(self._rows.counts[positions.axis])
        return ([Part(part.buffer, index) for part in x],)

    def Tabulate(self, x: Floats, _: object) -> tuple[Floats, Integers]:
        return x, Integers(np.arange(self._starts[-1]))

    def MatMul(self, x: Floats, weight: Array) -> tuple[tuple[Floats, Array]]:
        """Computed by the Add that follows."""
        return ((x, weight),)

    def Add(self, left: Any, right: Any) -> tuple[Floats]:
        (x, weight), bias = (right, left) if isinstance(left, np.ndarray) else (left, right)
        rows = x[0].rows
        capacity = bucket(rows)  # cuBLASLt chooses an algorithm for each shape
        product = Product(self.store(x, "float16", capacity=capacity), weight)
        tensor = Tensor(self._builder.batch, weight.shape[1], product=product, bias=bias)
        out = self._builder.store(tensor, self._new(capacity, tensor.width, "float16"))
        self._lane.run(*self._builder.steps)
        self._builder.steps.clear()
        return ([Part(out.part(rows=rows))],)

    def Bits(self, logits: Floats, targets: Integers) -> tuple[Floats]:
        x = logits[0].buffer
        out, sizes = self._new(x.rows, 1, "float32"), {"WIDTH": x.width, "STRIDE": x.stride}
        arguments = out, x, self.send(targets.values)
        self._lane.run(Launch("readout.bits", (x.rows,), arguments, sizes | {"COLUMNS": power_of_two(x.width)}))
        return ([Part(out)],)

    def Lstm(
        self, table: Array | Floats, ids: Integers, weight: Array, state: Floats | None, _: object
    ) -> tuple[Floats, Floats]:
        lane, tuning, units = self._lane, self._target.tuning, len(weight)
        width, rows, tokens = schedule.padded(units), len(self._rows), int(self._starts[-1])
        variants = tuning.resident if tuning.keeps(width, self._target.multiprocessors) else ()
        plan = self._builder.once(variants, lambda: schedule.schedule(self._rows.lengths, tuning.tiers, variants))
        sentences = self._builder.once("sentences", lambda: self.send(plan.sentences))
        states, cells = self._new(tokens + rows, width, "float16"), self._new(rows, width, "float32")
        sizes = {"H": units, "P": width}

        first = state[0].buffer if state else None
        awaited = (plan.resident[0].going, plan.resident[0].begin) if plan.resident else (0, 0)
        arguments: tuple[Any, ...] = states, cells, first, sentences, tokens, *awaited
        constants = sizes | {"STRIDE": first.stride if first else 0, "COLUMNS": power_of_two(width)}
        lane.run(Launch("lstm.start", (rows, -(-self._target.multiprocessors // rows)), arguments, constants))

        inputs = self._builder.weight(table) if isinstance(table, np.ndarray) else table[0].buffer
        shared = states, cells, self._recurrent(weight), inputs, self.send(ids.values), sentences, lane.faults
        for tier, blocks in plan.tiled:
            sent = self.send(np.concatenate([blocks.ravel(), np.zeros(len(blocks) + 1, int)]))
            arguments = *shared, sent, sent.part(row=blocks.size), tokens
            constants = sizes | {"ROWS": tier.rows, "UNITS": tier.units, "DEPTH": min(tier.depth, width & -width)}
            grid = (len(blocks) * width // tier.units,)
            lane.run(Launch("lstm.tiled_steps", grid, arguments, constants, tier.warps, tier.stages))
        slices = min(8, width // 64)
        for variant, *stretch in plan.resident:
            arguments, grid = (*shared, tokens, *stretch), (width // tuning.share,)
            constants = sizes | {"ROWS": variant.rows, "UNITS": tuning.share, "SLICES": slices, "HELD": variant.held}
            lane.run(Launch("lstm.resident_steps", grid, arguments, constants, slices, 1, cooperative=True))

        states = states.part(rows=tokens, width=units)
        return [Part(states)], [Part(states, self._starts[1:] - 1), Part(cells.part(width=units))]

    def _recurrent(self, weight: Array) -> Buffer:
        """[inputs, 4 * units] as the kernels want it."""
        key, units, width = ("recurrent", weight.ctypes.data), len(weight), schedule.padded(len(weight))

        def content() -> Array:
            by_gate = np.zeros((4, width, width), np.float16)
            by_gate[:, :units, :units] = weight.astype(np.float16).T.reshape(4, units, units)
            return by_gate

        if key not in self._target.weights:
            memory = Memory(8 * width * width, content=content)
            self._target.weights[key] = Buffer(memory, "float16", 4 * width, width, width)
        return self._target.weights[key]
