"""Running a program: one CUDA graph for each size bucket, over buffers that a lane's buckets share."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from queue import LifoQueue
from typing import NamedTuple

import numpy as np

from tachygraph_kernels import machine
from tachygraph_kernels.cuda import arena
from tachygraph_kernels.cuda.builder import OfBatch
from tachygraph_kernels.cuda.operators import Bucket, compile_bucket
from tachygraph_kernels.cuda.steps import Buffer, Copy, Device, Memory, Step
from tachygraph_kernels.cuda.tuning import power_of_two
from tachygraph_kernels.program import Program
from tachygraph_kernels.rows import BATCH, LENGTH, Array, Outputs, Rows

SMALLEST = 64
_STEPS = 2
IN_TURN_FROM = 8192
"""Batches of this many tokens fill the device. Side by side they would end together, and leave it idle."""
SPLIT_FROM = 4096
"""Tokens of padding that take clearly longer than launching a second graph."""


def _step(items: int, steps: int) -> int:
    return max(SMALLEST, power_of_two(max(1, items)) // (2 * steps))


@lru_cache(maxsize=4096)
def bucket(items: int, *, steps: int = _STEPS) -> int:
    """The capacity for this many items, with `steps` capacities from one power of two to the next."""
    step = _step(items, steps)
    return max(1, -(-items // step)) * step


def leading_rows(lengths: Array) -> int:
    """How many rows should run first, by themselves, since they fill a smaller bucket. 0 if too little is saved."""
    if len(lengths) == 1:
        return 0
    ends = lengths.cumsum()
    tokens = int(ends[-1])
    step = _step(tokens, _STEPS)
    count = int(ends.searchsorted(bucket(tokens) - step, "right"))
    return count if count and step - bucket(tokens - int(ends[count - 1])) >= SPLIT_FROM else 0


class Network:
    """A program, compiled on demand for any bucket. It needs no device."""

    def __init__(self, program: Program, capability: int) -> None:
        self.signature = signature = program.signature
        self.weights: dict[Hashable, Buffer] = {}
        self._program, self._capability = program, capability
        ports = [*signature.inputs.values(), *signature.outputs.values()]
        self._axes = list(dict.fromkeys([LENGTH, *(port.axis for port in ports)]))

    def capacities(self, rows: Rows) -> dict[str, int]:
        """Buckets are few, as capturing one costs as much as several full batches. The other axes cost little."""
        tokens = bucket(rows.size(LENGTH))
        ragged = [rows.size(axis) for axis in self._axes if axis not in (LENGTH, BATCH)]
        others = bucket(max(len(rows), tokens // (8 if ragged else 64), *ragged), steps=1)
        return dict.fromkeys([BATCH, *self._axes], others) | {LENGTH: tokens}

    def bucket(self, outputs: tuple[str, ...], capacities: Mapping[str, int]) -> Bucket:
        return compile_bucket(self._program, outputs, capacities, capability=self._capability, weights=self.weights)

    def all_steps(self) -> Iterator[Step]:
        """Steps that use every kernel variant and every weight of any bucket."""
        for capacity in (SMALLEST, 128, 256, 512, 1024, 2048, 4096, 16384):
            yield from self.bucket(tuple(self.signature.outputs), dict.fromkeys([BATCH, *self._axes], capacity)).steps


class _Captured(NamedTuple):
    replay: Callable[[], None]
    inputs: list[tuple[Array, OfBatch]]
    outputs: dict[str, Array]


class _Lane:
    """A stream with its memory, which grows to the largest bucket that it has run."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.stream = device.stream()
        self.captured: dict[Hashable, _Captured] = {}
        self._arena, self._pinned = Memory(0), np.empty(0, np.uint8)

    def capture(self, compiled: Bucket) -> _Captured:
        """Inputs and outputs lie alike at the start of the arena and of the pinned block."""
        inputs = [buffer for buffer, _ in compiled.uploads]
        crossing = dict.fromkeys(buffer.memory for buffer in (*inputs, *compiled.outputs.values()))
        offsets, size = arena.lay_out(compiled.steps, crossing)
        self._reserve(size, sum(arena.aligned(memory.nbytes) for memory in crossing))
        for memory, offset in offsets.items():
            memory.address = self._arena.address + offset

        def mirror(buffer: Buffer) -> Array:
            start = offsets[buffer.memory] + buffer.offset
            return self._pinned[start : start + buffer.nbytes].view(buffer.dtype)

        sent = self._pinned[: offsets[inputs[-1].memory] + inputs[-1].nbytes]
        outputs = {name: mirror(buffer).reshape(buffer.rows, -1) for name, buffer in compiled.outputs.items()}
        steps = [
            Copy(Buffer.new(len(sent), 1, "uint8", address=self._arena.address), Buffer.over(sent)),
            *compiled.steps,
            *(Copy(Buffer.over(outputs[name]), buffer) for name, buffer in compiled.outputs.items()),
        ]
        return _Captured(self.stream.capture(steps), [(mirror(buffer), of) for buffer, of in compiled.uploads], outputs)

    def _reserve(self, on_device: int, on_host: int) -> None:
        if on_device > self._arena.nbytes or on_host > len(self._pinned):
            on_device, on_host = max(on_device, self._arena.nbytes), max(on_host, len(self._pinned))
            self.captured.clear()
            self._arena, self._pinned = Memory(0), np.empty(0, np.uint8)  # freed first, so both never coexist
            self._arena = self._device.allocate(power_of_two(max(on_device, 32 << 20)))
            self._pinned = self._device.pinned(power_of_two(max(on_host, 1 << 20)))


class Plan:
    """Up to `lanes` threads run at once, so one batch is staged while another computes."""

    def __init__(self, network: Network, device: Device, *, lanes: int) -> None:
        self._network, self._device = network, device
        self._uploaded: list[Buffer] = []
        steps = list(network.all_steps())
        with ThreadPoolExecutor(min(8, machine.cpus())) as pool:
            loading = pool.submit(device.prepare, steps)
            self._uploaded += pool.map(self._upload, list(network.weights.values()))
            loading.result()
        self._lanes: LifoQueue[_Lane] = LifoQueue()
        for _ in range(lanes):
            self._lanes.put(_Lane(device))

    def _upload(self, weight: Buffer) -> Buffer:
        assert weight.memory.content
        uploaded = self._device.upload(weight.memory.content())
        weight.memory.address = uploaded.address
        return uploaded

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        if not (count := leading_rows(rows.lengths)):
            return self._run(rows, outputs)
        halves = (self._network.signature.take(rows, which)[0] for which in np.split(np.arange(len(rows)), [count]))
        first, rest = (self.run(each, outputs) for each in halves)
        return {name: np.concatenate([first[name], rest[name]]) for name in outputs}

    def _run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        capacities = self._network.capacities(rows)
        key = outputs, *capacities.values()
        lane = self._lanes.get()
        try:
            if key not in lane.captured:
                compiled = self._network.bucket(outputs, capacities)
                waiting = [weight for weight in list(self._network.weights.values()) if not weight.address]
                self._uploaded += map(self._upload, waiting)
                lane.captured[key] = lane.capture(compiled)
            replay, inputs, results = lane.captured[key]
            for staged, of_batch in inputs:
                values = of_batch(rows).ravel()
                staged[: len(values)], staged[len(values) :] = values, 0
            try:
                if capacities[LENGTH] >= IN_TURN_FROM:
                    lane.stream.in_turn(replay)
                else:
                    replay()
            finally:
                lane.stream.wait()
            ports = self._network.signature.outputs
            return {
                name: values[: rows.size(ports[name].axis), slice(None) if ports[name].width else 0].copy()
                for name, values in results.items()
            }
        finally:
            self._lanes.put(lane)
