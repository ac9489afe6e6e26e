"""Choosing a backend, and checking it before it serves."""

import logging
import re
from collections.abc import Mapping
from importlib import import_module

from tachygraph import probes
from tachygraph.backends.base import Abilities, Backend, Settings, UnavailableError
from tachygraph.bundle import Bundle
from tachygraph.errors import BackendError, UsageError, needs_extra
from tachygraph.options import check_choice, check_range
from tachygraph_kernels import machine

log = logging.getLogger("tachygraph")

# In the order that `auto` tries them on each device.
BACKENDS = {
    "cpu": Abilities(class_name="CpuBackend", on_cpu=("int16", "int8"), survives_fork=True),
    "cuda": Abilities(class_name="CudaBackend", on_gpu=("fp16", "fp8")),
    "tensorrt": Abilities(class_name="TensorRTBackend", on_gpu=("fp16",)),
    "onnxruntime": Abilities(class_name="OnnxRuntimeBackend", on_cpu=("fp32", "int8"), on_gpu=("fp16", "fp32")),
}
PRECISIONS = ("auto", "fp32", "fp16", "int16", "int8", "fp8")
GPU_ONLY = ("fp16", "fp8")


def candidates(
    batch_tokens: Mapping[str, int],
    *,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> list[tuple[str, Settings]]:
    """Every backend and device that the request allows, best first. `batch_tokens` is by "cpu" and "cuda"."""
    check_choice("backend", backend, ("auto", *BACKENDS))
    check_choice("precision", precision, PRECISIONS)
    if threads is not None:
        check_range("threads", threads, 1, 4096)
    match = re.fullmatch(r"auto|cpu|cuda(?::([0-9]+))?", device) if isinstance(device, str) else None
    if not match:
        raise UsageError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")

    places: list[int | None] = [] if device.startswith("cuda") else [None]
    if device != "cpu":
        index, gpus = int(match[1] or 0), machine.gpus()
        if index < len(gpus):
            places.insert(0, index)
        elif device != "auto" or (backend in BACKENDS and not BACKENDS[backend].on_cpu) or precision in GPU_ONLY:
            found = f"only {len(gpus)} GPU(s) are visible" if gpus else "no NVIDIA GPU or driver was found"
            raise BackendError(f"can't run on cuda:{index}: {found}. The CPU runs the cpu and onnxruntime backends")

    allowed = []
    for gpu in places:
        for name, abilities in BACKENDS.items():
            precisions = abilities.precisions(gpu)
            if precisions and backend in ("auto", name) and precision in ("auto", *precisions):
                settings = Settings(
                    gpu=gpu,
                    precision=precisions[0] if precision == "auto" else precision,
                    threads=threads or machine.cpus(),
                    batch_tokens=batch_tokens["cpu" if gpu is None else "cuda"],
                )
                allowed.append((name, settings))
    if not allowed:
        raise UsageError(
            f"device {device}, backend {backend} and precision {precision} don't go together: "
            "the CPU runs cpu in int16 or int8, or onnxruntime in fp32 or int8; "
            "a GPU runs cuda in fp8 or fp16, tensorrt in fp16, or onnxruntime in fp16 or fp32"
        )
    return allowed


def create(bundle: Bundle, name: str, settings: Settings) -> Backend:
    """Open a backend without checking it."""
    with needs_extra(name, f"the {name} backend", UnavailableError):
        return getattr(import_module(f"{__name__}.{name}"), BACKENDS[name].class_name)(bundle, settings)


def choose(bundle: Bundle, choices: list[tuple[str, Settings]]) -> tuple[Backend, Settings]:
    """The first choice that opens and passes the bundle's probes."""
    failures = []
    for name, settings in choices:
        backend = None
        try:
            backend = create(bundle, name, settings)
            probes.check_once(bundle, backend, settings)
        except BackendError as error:
            if backend:
                backend.close()
            if len(choices) == 1:
                raise
            failures.append(f"{name} on {settings.device}: {error}")
        else:
            for failure in failures:
                log.warning("not using %s", failure)
            return backend, settings
    raise BackendError("no backend can run this bundle:\n  " + "\n  ".join(failures))
