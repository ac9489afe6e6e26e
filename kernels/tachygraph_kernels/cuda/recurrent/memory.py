"""Manage a lane's buffers, and the pinned host memory in which results are delivered."""

import threading
import weakref
from collections import deque
from collections.abc import Hashable

import numpy as np

from tachygraph_kernels import machine
from tachygraph_kernels.cuda.steps import Buffer, Copy, Device, Memory, Step
from tachygraph_kernels.cuda.tuning import power_of_two
from tachygraph_kernels.errors import BackendError
from tachygraph_kernels.rows import Array

ALLOWANCE = 6 << 30
"""Results may keep at most this many bytes of pinned memory."""
_SMALLEST = 1 << 20


class Recorder:
    """A recorder collects steps without a device."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.faults = Buffer.new(2, 1, "int32")

    def buffer(self, name: Hashable, rows: int, width: int, dtype: str) -> Buffer:
        """Return the buffer called `name`. A batch may use each name only once."""
        return Buffer.new(rows, width, dtype)

    def send(self, name: Hashable, values: Array) -> Buffer:
        """Copy `values` to the device, as int32 or float32."""
        return self.buffer(name, len(values), values[:1].size, "float32" if values.dtype.kind == "f" else "int32")

    def run(self, *steps: Step) -> None:
        self.steps += steps


class Lane(Recorder):
    """A lane is a CUDA stream with its own buffers, which grow as needed and are kept between batches."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device, self.stream = device, device.stream()
        self.eager = True
        """If this is true, each step is queued at once, so that the GPU works while the host prepares the next."""
        self.flags = device.pinned(8).view(np.int32)
        self.faults = Buffer.over(self.flags)
        self._memories: dict[Hashable, Memory] = {}
        self._staging: dict[Hashable, Array] = {}

    def buffer(self, name: Hashable, rows: int, width: int, dtype: str) -> Buffer:
        nbytes = rows * width * np.dtype(dtype).itemsize
        if name not in self._memories or self._memories[name].nbytes < nbytes:
            self._memories.pop(name, None)  # The old memory is freed before the new is allocated.
            self._memories[name] = self._device.allocate(_size(nbytes))
        return Buffer(self._memories[name], dtype, rows, width, width)

    def staging(self, name: Hashable, like: Buffer) -> Array:
        nbytes = like.nbytes
        if name not in self._staging or len(self._staging[name]) < nbytes:
            self._staging[name] = self._device.pinned(_size(nbytes))
        return self._staging[name][:nbytes].view(like.dtype).reshape(like.rows, like.width)

    def send(self, name: Hashable, values: Array) -> Buffer:
        buffer = super().send(name, values)
        staged = self.staging(name, buffer)
        staged[:] = values.reshape(staged.shape)
        self.run(Copy(buffer, Buffer.over(staged)))
        return buffer

    def run(self, *steps: Step) -> None:
        self.steps += steps
        if self.eager:
            self.flush()

    def flush(self) -> None:
        steps, self.steps = self.steps, []
        self.stream.run(steps)


def _size(nbytes: int) -> int:
    return power_of_two(max(nbytes, _SMALLEST))


class PinnedPool:
    """The pool lends pinned memory to results, and takes it back when the last view of it is dropped.

    Vectors arrive faster than the host can copy them or fault in fresh pages. But one view that is kept holds a whole
    block. So once the allowance is used up, arrays are lent read-only, which tells the task to copy from them and let
    them go.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._allowance = min(ALLOWANCE, machine.memory_limit() / 4)
        self._lent = 0
        self._free: list[Array] = []
        # The garbage collector may append to this while the lock is held.
        self._returned: deque[Array] = deque()
        self._lock = threading.Lock()

    def lend(self, like: Buffer) -> Array:
        with self._lock:
            block = self._take(like.nbytes)
            self._lent += 0 if block is None else len(block)
            keepable = self._lent <= self._allowance
        if block is None:
            return np.empty((like.rows, like.width), like.dtype)
        # Going through a memoryview makes views keep this array alive, and not just the block.
        lent = np.frombuffer(block.data, like.dtype, like.rows * like.width)
        weakref.finalize(lent, self._returned.append, block).atexit = False
        lent.flags.writeable = keepable
        return lent.reshape(like.rows, like.width)

    def _take(self, nbytes: int) -> Array | None:
        while self._returned:
            self._free.append(self._returned.pop())
            self._lent -= len(self._free[-1])
        self._free.sort(key=len)
        for index, block in enumerate(self._free):
            if len(block) >= nbytes:
                return self._free.pop(index)
        room = 3 * self._allowance / 2 - self._lent - _size(nbytes)
        while self._free and sum(map(len, self._free)) > room:
            self._free.pop()
        try:
            return self._device.pinned(_size(nbytes)) if room >= 0 else None
        except BackendError:  # The system refuses to pin more memory.
            return None
