"""The FP16 TensorRT engine, through `tensorrt` or `tensorrt-rtx`."""

import math
from collections import deque
from typing import Any

import numpy as np

from tachygraph.backends.base import GPU_OVERHEAD, Limits, Settings
from tachygraph.backends.tensorrt import engines, profiles
from tachygraph.bundle import Bundle
from tachygraph.errors import BackendError, DeviceMemoryError
from tachygraph_kernels import machine
from tachygraph_kernels.cuda.steps import Buffer, Copy, Memory, Step
from tachygraph_kernels.rows import Array, Outputs, Rows


class TensorRTBackend:
    name = "tensorrt"

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        index = settings.gpu or 0
        target = engines.target(bundle, settings.batch_tokens, gpu=index)
        trt = engines.load_library(target.library)
        self._gpu = engines.open_gpu(index)
        self._stream = self._gpu.stream()
        self._signature = bundle.manifest.signature
        self._messages: deque[str] = deque(maxlen=3)
        self._buffers: dict[str, tuple[Memory, Array]] = {}
        # Each of logger, runtime, engine and context must outlive the next.
        self._logger = _logger(trt, self._messages)
        self._runtime = trt.Runtime(self._logger)
        for rebuild in (False, True):  # A new driver can refuse an engine that was up to date.
            self._messages.clear()
            path, built = engines.ensure(bundle, target, rebuild=rebuild)
            self._engine = self._runtime.deserialize_cuda_engine(engines.read(path, built))
            if self._engine is not None or self._out_of_memory():
                break
        self._check(self._engine is not None, f"load {path}")
        self._context = self._engine.create_execution_context()
        self._check(self._context is not None, "create a context")
        self._profiles, self._profile = profiles.profiles(self._signature, built.tokens), 0
        self._ports = {self._engine.get_tensor_name(each) for each in range(self._engine.num_io_tensors)}
        self.limits = Limits(tokens=target.tokens, rows=profiles.max_rows(target.tokens), overhead=GPU_OVERHEAD)
        self.identity = f"{built} {path.stat().st_mtime_ns} {machine.gpus()[index]}"

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        longest = {axis: int(counts.max()) for axis, counts in rows.counts.items()}
        profile = profiles.choose(self._profiles, len(rows), longest)
        if profile is not None:
            return self._signature.unpad(rows, self._execute(profile, self._signature.pad(rows), outputs))
        if len(rows) == 1:
            raise BackendError(f"the engine takes rows of up to {self._signature.max_length:,} items, not {longest}")
        # Batches are cut by "length", and another axis is longer here.
        halves = [self._signature.take(rows, which)[0] for which in np.array_split(np.arange(len(rows)), 2)]
        first, second = (self.run(half, outputs) for half in halves)
        return {name: np.concatenate([first[name], second[name]]) for name in outputs}

    def close(self) -> None:
        self._gpu.enter()
        del self._context, self._engine, self._runtime, self._buffers

    def _execute(self, profile: int, feed: dict[str, Array], outputs: tuple[str, ...]) -> Outputs:
        self._gpu.enter()
        self._messages.clear()
        context, stream = self._context, int(self._stream.handle)
        if profile != self._profile:
            self._check(context.set_optimization_profile_async(profile, stream), "select a profile")
            self._profile = profile
        uploads: list[Step] = []
        for name in self._ports & feed.keys():
            self._check(context.set_input_shape(name, feed[name].shape), f"take {name} of shape {feed[name].shape}")
            device, host = self._bind(name, feed[name].shape, feed[name].dtype)
            host[...] = feed[name]
            uploads.append(Copy(device, Buffer.over(host)))
        results = {}
        for name, port in self._signature.outputs.items():  # The engine writes every output.
            shape = tuple(context.get_tensor_shape(name))
            self._check(min(shape, default=-1) >= 0, f"tell the shape of {name}")
            results[name] = self._bind(name, shape, np.dtype(port.dtype))
        try:
            self._stream.run(uploads)
            self._check(context.execute_async_v3(stream), "run a batch")
            self._stream.run([Copy(Buffer.over(results[name][1]), results[name][0]) for name in outputs])
        finally:
            self._stream.wait()
        return {name: results[name][1].copy() for name in outputs}

    def _bind(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Buffer, Array]:
        """Bind a tensor to device memory, and return that with its pinned host memory. Both only grow."""
        count = math.prod(shape)
        size = count * dtype.itemsize
        if name not in self._buffers or len(self._buffers[name][1]) < size:
            self._buffers.pop(name, None)
            room = 1 << (size - 1).bit_length()
            self._buffers[name] = self._gpu.allocate(room), self._gpu.pinned(room)
        memory, host = self._buffers[name]
        self._check(self._context.set_tensor_address(name, memory.address), f"bind {name}")
        return Buffer(memory, dtype.name, 1, count, count), host[:size].view(dtype).reshape(shape)

    def _out_of_memory(self) -> bool:
        return any("outofmemory" in message.lower().replace(" ", "") for message in self._messages)

    def _check(self, succeeded: bool, action: str) -> None:
        """TensorRT tells of a failure by its return value, and gives the reason to the logger."""
        if not succeeded:
            kind = DeviceMemoryError if self._out_of_memory() else BackendError
            reason = "; ".join(self._messages) or "it gives no reason"
            raise kind(f"TensorRT can't {action}: {reason}")


def _logger(trt: Any, messages: deque[str]) -> Any:
    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                messages.append(message)

    return Logger()
