"""Choosing a backend and a device, and checking the choice before it serves."""

import logging
import re
from collections.abc import Mapping

from tachygraph import probes
from tachygraph.backends import BACKENDS, create
from tachygraph.backends.base import Backend, Settings
from tachygraph.bundle import Bundle
from tachygraph.errors import BackendError, UsageError
from tachygraph.options import check_choice, check_range
from tachygraph_kernels import machine

log = logging.getLogger("tachygraph")

MAX_BATCH_TOKENS = 1 << 20
PRECISIONS = ("auto", "fp32", "fp16", "int16", "int8", "fp8")
GPU_ONLY = ("fp16", "fp8")


def candidates(
    default_tokens: Mapping[str, int],
    *,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    batch_tokens: int | None = None,
) -> list[tuple[str, Settings]]:
    """List every backend and device that the options of `load` allow, best first.

    `default_tokens` has the task's batch size for "cpu" and for "cuda".
    """
    if batch_tokens is not None:
        check_range("batch_tokens", batch_tokens, 1, MAX_BATCH_TOKENS)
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
                    batch_tokens=batch_tokens or default_tokens["cpu" if gpu is None else "cuda"],
                )
                allowed.append((name, settings))
    if not allowed:
        raise UsageError(
            f"device {device}, backend {backend} and precision {precision} don't go together: "
            "the CPU runs cpu in int16 or int8, or onnxruntime in fp32 or int8; "
            "a GPU runs cuda in fp8 or fp16, tensorrt in fp16, or onnxruntime in fp16 or fp32"
        )
    return allowed


def choose(bundle: Bundle, choices: list[tuple[str, Settings]]) -> tuple[Backend, Settings]:
    """Open the first choice that passes the bundle's probes, and log why any before it did not."""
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
