"""Running a program with LSTM layers.

Its launches follow the lengths of the rows, and are few, so they are queued as they come and not captured.
"""

import threading
from collections.abc import Iterator
from queue import LifoQueue

import numpy as np

from tachygraph_kernels.cuda.recurrent import schedule
from tachygraph_kernels.cuda.recurrent.memory import Blocks, Lane, Recorder
from tachygraph_kernels.cuda.recurrent.operators import RULES, Emitter, Target
from tachygraph_kernels.cuda.steps import Buffer, Copy, Device, Step
from tachygraph_kernels.errors import BackendError, DocumentError
from tachygraph_kernels.program import Program
from tachygraph_kernels.rows import LENGTH, Array, Outputs, Rows

_COPIED = 4 << 20
"""Outputs up to this size are copied out of the lane, and don't hold on to pinned memory."""
_ALONE = 1 << 14
"""From this many tokens, a batch has the GPU to itself."""


class RecurrentNetwork:
    """Needs no device. An input "state" that a batch leaves out is zero."""

    def __init__(self, program: Program, capability: int, multiprocessors: int = 132) -> None:
        self.signature, self._program = program.signature, program
        tuning = schedule.HOPPER if capability == 90 else schedule.PORTABLE
        self.target = Target(capability, multiprocessors, tuning, {})
        if unknown := {type(op).__name__ for op in program.ops if type(op) not in RULES}:
            raise BackendError(f"the cuda backend has no operator {', '.join(sorted(unknown))} beside an LSTM")

    def queue(self, rows: Rows, outputs: tuple[str, ...], lane: Recorder) -> dict[str, Buffer]:
        """The steps for these outputs, but for those with no items."""
        outputs = tuple(name for name in outputs if rows.size(self.signature.outputs[name].axis))
        emitter = Emitter(rows, lane, self.target)
        for op in self._program.needed(outputs):
            emitter.begin(op)
            emitter.results[op] = RULES[type(op)](emitter, op)
        buffers = {}
        for name in outputs:
            emitter.begin(name)
            buffers[name] = emitter.store(emitter.results[self._program.outputs[name]], "float32")
        return buffers

    def all_steps(self) -> Iterator[Step]:
        """Steps that use every kernel variant and every weight of any batch."""
        ports = self.signature.inputs
        for count in (1 << power for power in range(11)):
            counts = dict.fromkeys([LENGTH, *(port.axis for port in ports.values())], np.ones(count, np.int64))
            inputs = {name: np.zeros((count, port.width or 1), port.dtype) for name, port in ports.items()}
            for given in (inputs, {name: values for name, values in inputs.items() if name != "state"}):
                self.queue(Rows(given, counts), tuple(self.signature.outputs), recorder := Recorder())
                yield from recorder.steps


class RecurrentPlan:
    """Up to `lanes` threads run at once, so one batch's vectors cross to the host while another computes."""

    def __init__(self, network: RecurrentNetwork, device: Device, *, lanes: int) -> None:
        self._network, self._blocks = network, Blocks(device)
        device.prepare(list(network.all_steps()))
        self._uploaded = []
        for memory in (weight.memory for weight in network.target.weights.values()):
            assert memory.content
            self._uploaded.append(device.upload(memory.content()))
            memory.address = self._uploaded[-1].address
        self._turn = threading.Lock()
        self._lanes: LifoQueue[Lane] = LifoQueue()
        for _ in range(lanes):
            self._lanes.put(Lane(device))

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        ports, lane = self._network.signature.outputs, self._lanes.get()
        arrays: dict[str, Array] = {name: np.empty((0, ports[name].width or 1), np.float32) for name in outputs}
        try:
            lane.flags[:] = 0
            try:
                for name, buffer in self._compute(rows, outputs, lane).items():
                    arrays[name] = self._blocks.lend(buffer) if buffer.nbytes > _COPIED else lane.staging(name, buffer)
                    lane.run(Copy(Buffer.over(arrays[name]), buffer))
            finally:
                lane.stream.wait()
            stalled, not_finite = lane.flags
            if stalled:
                raise BackendError("the LSTM's kernel gave up waiting for one of its programs")
            if not_finite:
                raise DocumentError("the network gave NaN or infinity in FP16; use precision fp32")
            return {name: values if values.nbytes > _COPIED else values.copy() for name, values in arrays.items()}
        finally:
            self._lanes.put(lane)

    def _compute(self, rows: Rows, outputs: tuple[str, ...], lane: Lane) -> dict[str, Buffer]:
        """Large batches take turns. Side by side they would end together, and leave the GPU idle while both copy."""
        lane.steps, lane.eager = [], rows.size(LENGTH) < _ALONE
        buffers = self._network.queue(rows, outputs, lane)
        if not lane.eager:
            with self._turn:
                lane.flush()
                lane.stream.wait()
        lane.eager = True
        return buffers
