"""Run a program that has LSTM layers.

Its launches are few and depend on the lengths of the rows, so they are queued directly and not captured as graphs.
"""

import threading
from collections.abc import Iterator
from queue import LifoQueue

import numpy as np

from tachygraph_kernels.cuda.executor import upload_weight
from tachygraph_kernels.cuda.recurrent import schedule
from tachygraph_kernels.cuda.recurrent.memory import Lane, PinnedPool, Recorder
from tachygraph_kernels.cuda.recurrent.operators import RULES, Emitter, GpuContext
from tachygraph_kernels.cuda.steps import Buffer, Copy, Device, Step
from tachygraph_kernels.errors import BackendError, DocumentError
from tachygraph_kernels.program import Program
from tachygraph_kernels.rows import LENGTH, Array, Outputs, Rows

_MAX_COPIED_BYTES = 4 << 20
"""Outputs of up to this many bytes are copied to ordinary memory, so that they hold no pinned memory."""
_EXCLUSIVE_MIN_TOKENS = 1 << 14
"""A batch of at least this many tokens has the GPU to itself."""


class RecurrentProgram:
    """This emits a recurrent program's steps for any batch. It needs no device. A missing input "state" is zero."""

    def __init__(self, program: Program, capability: int, multiprocessors: int = 132) -> None:
        self.signature, self._program = program.signature, program
        tuning = schedule.HOPPER if capability == 90 else schedule.PORTABLE
        self.context = GpuContext(capability, multiprocessors, tuning, {})
        if unknown := {type(op).__name__ for op in program.ops if type(op) not in RULES}:
            raise BackendError(f"the cuda backend has no operator {', '.join(sorted(unknown))} beside an LSTM")

    def queue(self, rows: Rows, outputs: tuple[str, ...], lane: Recorder) -> dict[str, Buffer]:
        """Queue on `lane` the steps that compute `outputs`, and return their buffers. Empty outputs are left out."""
        outputs = tuple(name for name in outputs if rows.size(self.signature.outputs[name].axis))
        emitter = Emitter(rows, lane, self.context)
        for op in self._program.needed(outputs):
            emitter.begin(op)
            emitter.results[op] = RULES[type(op)](emitter, op)
        buffers = {}
        for name in outputs:
            emitter.begin(name)
            buffers[name] = emitter.store(emitter.results[self._program.outputs[name]], "float32")
        return buffers

    def all_steps(self) -> Iterator[Step]:
        """Yield steps that together use every kernel variant and every weight of any batch."""
        ports = self.signature.inputs
        for count in (1 << power for power in range(11)):
            counts = dict.fromkeys([LENGTH, *(port.axis for port in ports.values())], np.ones(count, np.int64))
            inputs = {name: np.zeros((count, port.width or 1), port.dtype) for name, port in ports.items()}
            for given in (inputs, {name: values for name, values in inputs.items() if name != "state"}):
                self.queue(Rows(given, counts), tuple(self.signature.outputs), recorder := Recorder())
                yield from recorder.steps


class RecurrentExecutor:
    """The executor runs batches from up to `lanes` threads at once, so that copies to the host overlap computing."""

    def __init__(self, program: RecurrentProgram, device: Device, *, lanes: int) -> None:
        self._program, self._pinned = program, PinnedPool(device)
        device.prepare(list(program.all_steps()))
        self._uploaded = [upload_weight(device, weight) for weight in program.context.weights.values()]
        self._exclusive_lock = threading.Lock()
        self._lanes: LifoQueue[Lane] = LifoQueue()
        for _ in range(lanes):
            self._lanes.put(Lane(device))

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        """Run one batch, and return the named `outputs` in packed form."""
        ports, lane = self._program.signature.outputs, self._lanes.get()
        arrays: dict[str, Array] = {name: np.empty((0, ports[name].width or 1), np.float32) for name in outputs}
        try:
            lane.flags[:] = 0
            try:
                for name, buffer in self._compute(rows, outputs, lane).items():
                    arrays[name] = (
                        self._pinned.lend(buffer) if buffer.nbytes > _MAX_COPIED_BYTES else lane.staging(name, buffer)
                    )
                    lane.run(Copy(Buffer.over(arrays[name]), buffer))
            finally:
                lane.stream.wait()
            stalled, not_finite = lane.flags
            if stalled:
                raise BackendError("the LSTM's kernel gave up waiting for one of its programs")
            if not_finite:
                raise DocumentError("the network gave NaN or infinity in FP16; use precision fp32")
            return {
                name: values if values.nbytes > _MAX_COPIED_BYTES else values.copy() for name, values in arrays.items()
            }
        finally:
            self._lanes.put(lane)

    def _compute(self, rows: Rows, outputs: tuple[str, ...], lane: Lane) -> dict[str, Buffer]:
        """Queue the batch. Large batches take turns, as two would end together and idle the GPU while both copy."""
        lane.steps, lane.eager = [], rows.size(LENGTH) < _EXCLUSIVE_MIN_TOKENS
        buffers = self._program.queue(rows, outputs, lane)
        if not lane.eager:
            with self._exclusive_lock:
                lane.flush()
                lane.stream.wait()
        lane.eager = True
        return buffers
