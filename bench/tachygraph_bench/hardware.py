"""A description of the machine, and readings of host and GPU memory."""

import ctypes
import os
import platform
import re
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from tachygraph import __version__
from tachygraph_kernels import machine

_PACKAGES = (
    "numpy", "numba", "tokenizers", "onnxruntime", "onnxruntime-gpu", "nvmath-python", "triton", "nvidia-cublas",
    "nvidia-cudnn-cu13", "tensorrt", "tensorrt-rtx", "torch", "transformers", "optimum", "openvino", "flair",
)  # fmt: skip
_INSTRUCTIONS = {
    "avx2": "AVX2",
    "avx_vnni": "AVX-VNNI",
    "avx512_vnni": "AVX-512 VNNI",
    "avx512_bf16": "AVX-512 BF16",
    "amx_bf16": "AMX",
}
"""The instruction sets to report. A virtual machine may give CPUs of several generations the same name."""


def _field(file: str, name: str) -> str | None:
    with suppress(OSError):
        if match := re.search(rf"^{name}\s*:\s*(.+)$", Path(file).read_text(), re.MULTILINE):
            return match[1]
    return None


def process_mb(pid: int | str, field: str) -> float | None:
    """Return a process's resident memory on Linux. `field` is VmRSS for the current size, or VmHWM for the peak."""
    size = _field(f"/proc/{pid}/status", field)
    return int(size.split()[0]) * 1024 / 1e6 if size else None


def peak_host_mb() -> float | None:
    """Return this process's peak memory on Linux. Unlike getrusage's figure, it excludes the parent process."""
    peak = process_mb("self", "VmHWM")
    return round(peak) if peak else None


class GpuMonitor:
    """Reads a GPU's memory use and driver version through NVML, without creating a CUDA context."""

    def __init__(self, device: str) -> None:
        self.index = int(device.partition(":")[2])
        self._handle, self._nvml = ctypes.c_void_p(), None
        with suppress(OSError):
            cuda, nvml = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnvidia-ml.so.1")
            bus = ctypes.create_string_buffer(32)  # CUDA and NVML number the GPUs differently.
            if cuda.cuInit(0) or cuda.cuDeviceGetPCIBusId(bus, len(bus), self.index) or nvml.nvmlInit_v2():
                return
            if not nvml.nvmlDeviceGetHandleByPciBusId_v2(bus, ctypes.byref(self._handle)):
                self._nvml = nvml

    def used_mb(self) -> float | None:
        """Return the GPU memory that all processes use together, or None if NVML is unavailable."""
        total_free_used = (ctypes.c_ulonglong * 3)()
        if not self._nvml or self._nvml.nvmlDeviceGetMemoryInfo(self._handle, total_free_used):
            return None
        return round(total_free_used[2] / 1e6)

    def describe(self) -> dict[str, Any]:
        gpu = machine.gpus()[self.index]
        driver, milliwatts = ctypes.create_string_buffer(96), ctypes.c_uint()
        if self._nvml:
            self._nvml.nvmlSystemGetDriverVersion(driver, len(driver))
            self._nvml.nvmlDeviceGetPowerManagementLimit(self._handle, ctypes.byref(milliwatts))
        return {
            "name": gpu.name,
            "capability": f"sm_{gpu.capability}",
            "memory_mb": round(gpu.memory / 1e6),
            "driver": driver.value.decode() or None,
            "cuda": f"{gpu.driver // 1000}.{gpu.driver % 1000 // 10}",
            "power_limit_w": milliwatts.value // 1000 or None,
        }


def describe(device: str, threads: int) -> dict[str, Any]:
    """Return the `machine` section of the results, for a run on `device` with this many `threads`."""
    versions = {"python": platform.python_version(), "tachygraph": __version__}
    for name in _PACKAGES:
        if found := next(iter(distributions(name=name)), None):
            versions[name] = found.version
    return {
        "cpu": _field("/proc/cpuinfo", "model name") or platform.processor() or platform.machine(),
        "instructions": [name for flag, name in _INSTRUCTIONS.items() if flag in machine.processor().split()],
        "threads": threads,
        "load_at_start": round(os.getloadavg()[0], 2) if hasattr(os, "getloadavg") else None,
        "system": platform.platform(),
        "gpu": None if device == "cpu" else GpuMonitor(device).describe(),
        "versions": versions,
    }
