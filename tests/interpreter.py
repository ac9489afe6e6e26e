"""Provide a device whose kernels run in Triton's interpreter, and checks that every task's kernel tests share."""

import ctypes
from unittest.mock import patch

import numpy as np
import torch

from tachygraph import probes
from tachygraph.backends.base import Settings
from tachygraph.backends.cuda import CudaBackend
from tachygraph.bundle import Bundle
from tachygraph.model import Model
from tachygraph_kernels.cuda import cubins
from tachygraph_kernels.cuda.steps import FP8, Buffer, Copy, Gemm, Memory

SHARED_MEMORY = {80: 163 << 10, 89: 99 << 10, 90: 227 << 10}


def view(buffer):
    """Return a buffer of the interpreter's device as an array."""
    flat = np.frombuffer((ctypes.c_uint8 * buffer.nbytes).from_address(buffer.address), buffer.dtype)
    return np.lib.stride_tricks.as_strided(
        flat, (buffer.rows, buffer.width), (buffer.stride * flat.itemsize, flat.itemsize)
    )


def _tensor(buffer):
    block = (ctypes.c_uint8 * buffer.nbytes).from_address(buffer.address)
    return torch.frombuffer(block, dtype=getattr(torch, buffer.dtype))


def _convert_float(values, source, target, _rounding):
    """Convert FP8 as a GPU does. The interpreter loses a carry into the exponent, and does not saturate."""
    if source.is_fp8e4nv():
        return values.view(FP8).astype(f"float{target.primitive_bitwidth}")
    assert target.is_fp8e4nv()
    return values.clip(-448, 448).astype(FP8)


class Interpreter:
    """This is both the device and its stream. New memory is full of NaN, so reading it unwritten fails a test."""

    multiprocessors = 4

    def __init__(self, capability=80):
        self.capability = capability
        self.history = []

    def pinned(self, nbytes):
        block = np.full(nbytes + 256, 0xFF, np.uint8)
        return block[-block.ctypes.data % 256 :][:nbytes]

    def allocate(self, nbytes):
        block = self.pinned(nbytes)
        memory = Memory(nbytes, block.ctypes.data)
        memory.block = block
        return memory

    def upload(self, values):
        source = Buffer.over(values := np.ascontiguousarray(values))
        buffer = Buffer(self.allocate(values.nbytes), source.dtype, source.rows, source.width, source.stride)
        self.run([Copy(buffer, source)])
        return buffer

    def prepare(self, steps):
        pass

    def stream(self):
        return self

    def capture(self, steps):
        return lambda: self.run(steps)

    def run_exclusive(self, queue):
        queue()

    def wait(self):
        pass

    def run(self, steps):
        from tachygraph_kernels.cuda.compiler import find_kernel

        self.history += steps
        with np.errstate(all="ignore"), patch("triton.runtime.interpreter._convert_float", _convert_float):
            for step in steps:
                if isinstance(step, Copy):
                    ctypes.memmove(step.target.address, step.source.address, step.source.nbytes)
                elif isinstance(step, Gemm):
                    out = step.scale * view(step.x).astype(np.float32) @ view(step.weight).astype(np.float32).T
                    out += sum(view(each) for each in (step.bias, step.residual) if each)
                    view(step.out)[:] = out
                else:
                    arguments = [_tensor(each) if isinstance(each, Buffer) else each for each in step.arguments]
                    find_kernel(step.kernel)[step.grid](*arguments, **step.constants)


def interpreted_backend(path, *, batch_tokens=2048, precision="fp16", capability=89):
    bundle = Bundle.open(path)
    settings = Settings(gpu=0, precision=precision, threads=1, batch_tokens=batch_tokens)
    return bundle, CudaBackend(bundle, settings, Interpreter(capability)), settings


def interpreted_model(path, **options):
    """Load the bundle on the `cuda` backend, with no GPU."""
    return Model(*interpreted_backend(path, **options))


def interpreted_parity(path, which=slice(None), precision="fp16"):
    """Return the `cuda` backend's parity with torch on some of the bundle's probes, and raise if it fails."""
    bundle, backend, _ = interpreted_backend(path, precision=precision)
    return probes.check(bundle, backend, precision, probes.load(bundle)[which])


def assert_compiles(steps, capability):
    """Assert that every kernel of the steps compiles for that GPU, and fits its shared memory."""
    found = cubins.obtain(cubins.variants(steps), capability)
    assert found
    for wanted, cubin in found.items():
        assert cubin.code.startswith(b"\x7fELF")
        assert cubin.shared <= SHARED_MEMORY[capability], wanted
