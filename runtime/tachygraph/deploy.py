"""Readying a bundle and the machine that will serve it, without torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, NamedTuple

from tachygraph import backends, probes, selection
from tachygraph.backends import cpu
from tachygraph.backends.base import Settings, UnavailableError
from tachygraph.backends.tensorrt import engines
from tachygraph.bundle import MANIFEST, Bundle
from tachygraph.errors import BackendError, UsageError, needs_extra
from tachygraph.options import check_choice, check_range
from tachygraph.parity import QUANTISED
from tachygraph.selection import MAX_BATCH_TOKENS
from tachygraph.tasks import task_class
from tachygraph_kernels import machine
from tachygraph_kernels.cpu import isa


class Outcome(NamedTuple):
    subject: str
    status: Literal["ok", "skipped", "FAILED"]
    detail: str


def _attempt(subject: str, work: Callable[[], object], *, required: bool) -> Outcome:
    try:
        return Outcome(subject, "ok", str(work()))
    except BackendError as error:
        return Outcome(
            subject, "skipped" if isinstance(error, UnavailableError) and not required else "FAILED", str(error)
        )


def _at_least_one(outcomes: Iterator[Outcome], complaint: str) -> Iterator[Outcome]:
    tried = False
    for outcome in outcomes:
        tried |= outcome.status != "skipped"
        yield outcome
    if not tried:
        raise BackendError(complaint)


_Job = tuple[str, str, Callable[[], str]]
"""A job holds a backend's name, the device that it is built for, and the function that builds."""


def build(
    bundle: Bundle | None,
    *,
    capabilities: Sequence[int] = (),
    every_cpu: bool = False,
    backend: str = "auto",
    batch_tokens: int | None = None,
) -> Iterator[Outcome]:
    """Build engines, cubins and CPU kernels, and yield the outcome of each.

    They are built for the compute `capabilities`, and with `every_cpu` for all x86-64 instruction sets. With neither,
    they are built for this machine. `backend` narrows the work, and `batch_tokens` is an engine's largest batch.
    """
    check_choice("backend", backend, ("auto", "cpu", "cuda", "tensorrt"))
    if batch_tokens is not None:
        check_range("batch_tokens", batch_tokens, 1, MAX_BATCH_TOKENS)
    for_gpu = bool(capabilities) or backend in ("cuda", "tensorrt")
    if for_gpu and not bundle:
        raise UsageError("engines and cubins are built for a bundle: name one")
    if for_gpu and not capabilities and not machine.gpus():
        raise UsageError("no NVIDIA GPU or driver was found. Name the GPU that will serve, as in --arch sm_89")
    jobs: list[_Job] = []
    if every_cpu:
        jobs += [("cpu", name, partial(_cpu_kernels, each)) for name, each in isa.INSTRUCTION_SETS.items()]
    elif not capabilities:
        jobs.append(("cpu", "this CPU", partial(_cpu_kernels, None)))
    if bundle:
        bundle.check_files(weights=True)
        jobs += _gpu_jobs(bundle, capabilities, batch_tokens) if capabilities or not every_cpu else []
    chosen = (job for job in jobs if backend in ("auto", job[0]))
    outcomes = (_attempt(f"{name} for {place}", work, required=backend != "auto") for name, place, work in chosen)
    return _at_least_one(outcomes, "nothing was built")


def _cpu_kernels(wanted: isa.InstructionSet | None) -> str:
    cpu.require_numba()
    from tachygraph_kernels.cpu import library

    wanted = wanted or isa.chosen()
    try:
        if not library.read(wanted):
            library.write(wanted, library.compile_kernels(wanted))
    except OSError as error:
        raise BackendError(f"can't write to the cache ({error}): set TACHYGRAPH_CACHE to a writable folder") from error
    return str(library.path(wanted))


def _gpu_jobs(bundle: Bundle, capabilities: Sequence[int], batch_tokens: int | None) -> list[_Job]:
    tokens = batch_tokens or task_class(bundle.manifest.task).batch_tokens["cuda"]
    jobs: list[_Job] = []
    if capabilities:
        # One engine serves all the architectures that it can.
        able = [each for each in capabilities if each in engines.RTX_ALL]
        for group in filter(None, (able, [each for each in capabilities if each not in able])):
            place = ", ".join(f"sm_{each}" for each in group)
            jobs.append(("tensorrt", place, partial(_engine, bundle, tokens, None, group)))
    else:
        for card, index in {card: index for index, card in enumerate(machine.gpus())}.items():
            jobs.append(("tensorrt", card.name, partial(_engine, bundle, tokens, index, ())))
    for capability in sorted(set(capabilities) or {card.capability for card in machine.gpus()}):
        jobs.append(("cuda", f"sm_{capability}", partial(_cubins, bundle, capability)))
    return jobs


def _engine(bundle: Bundle, tokens: int, gpu: int | None, capabilities: Sequence[int]) -> str:
    return str(engines.ensure(bundle, engines.target(bundle, tokens, gpu=gpu, capabilities=capabilities))[0])


def _cubins(bundle: Bundle, capability: int) -> str:
    with needs_extra("cuda", "compiling kernels", UnavailableError):
        if not find_spec("triton"):  # Only the compiling process imports Triton.
            raise ImportError(name="triton")
        cuda = import_module("tachygraph.backends.cuda")
    try:
        return f"{cuda.build(bundle, capability)} kernels in {bundle.path / cuda.CUBINS}"
    except OSError as error:
        raise BackendError(f"can't write to the bundle ({error}): run `tachygraph build` on a writable copy") from error


def verify(
    bundle: Bundle, *, device: str = "auto", backend: str = "auto", threads: int | None = None
) -> Iterator[Outcome]:
    """Check every checksum, then run the probes on each backend, device and precision that the options allow."""
    budgets = task_class(bundle.manifest.task).batch_tokens
    choices = partial(selection.candidates, budgets, backend=backend, threads=threads)
    devices = [device, *(f"cuda:{index}" for index in range(1, len(machine.gpus())) if device == "auto")]
    found = [choice for each in devices for choice in choices(device=each)]
    for name, settings in list(found):
        for precision in backends.BACKENDS[name].precisions(settings.gpu)[1:]:
            if precision not in QUANTISED or precision in bundle.manifest.parity:
                found += choices(device=settings.device, backend=name, precision=precision)
    bundle.check_files(weights=True)
    unchecked = f"; {MANIFEST} has none, as it was exported before 0.3.0" if bundle.manifest.format == 1 else ""
    yield Outcome("files", "ok", f"{len(bundle.manifest.files) + (not unchecked)} checksums match{unchecked}")
    recorded = probes.load(bundle)

    def check(name: str, settings: Settings) -> object:
        with closing(backends.create(bundle, name, settings)) as opened:
            return probes.check(bundle, opened, settings.precision, recorded)

    outcomes = (
        _attempt(f"{name} on {each.device}, {each.precision}", partial(check, name, each), required=len(found) == 1)
        for name, each in found
    )
    yield from _at_least_one(outcomes, "no backend could be checked")
    if device == "auto" and not machine.gpus():
        yield Outcome("GPU backends", "skipped", "no NVIDIA GPU or driver was found")
