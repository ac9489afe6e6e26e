"""Selecting the systems that a benchmark runs, and explaining why others can't run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec

from tachygraph.errors import UsageError
from tachygraph.parity import QUANTISED
from tachygraph_bench.options import GPU_BACKENDS, BenchOptions, missing_backend
from tachygraph_bench.plugin import Setup, SystemSpec
from tachygraph_bench.records import OURS
from tachygraph_bench.tasks import plugin_for
from tachygraph_kernels import machine


def missing_original(setup: Setup, *modules: str) -> str | None:
    """Return the reason why the original torch model can't run, or None. `modules` are needed besides torch."""
    if not setup.sources:
        return "a bundle does not hold the original model: name it with --checkpoint"
    lacking = [module for module in ("torch", "transformers", *modules) if not find_spec(module)]
    return f"{lacking[0]} is not installed (extra [bench])" if lacking else None


def _skip_reason(peer: SystemSpec, setup: Setup) -> str | None:
    """Say why this peer is not worth timing here, unless the user names it."""
    if peer.precision == "bf16" and (flags := machine.processor()) and "bf16" not in flags:
        return "this CPU has no BF16 instructions; name it in --peers to time it anyway"
    return "with one thread there is only one stream" if peer.per_core and setup.threads == 1 else None


def select_systems(setup: Setup, options: BenchOptions) -> Iterator[SystemSpec]:
    """Yield the systems to time. The first is tachygraph in its default precision."""

    def named(name: str) -> bool:
        return name in options.peers or f"{setup.task}:{name}" in options.peers

    def wanted(name: str) -> bool:
        return "all" in options.peers or named(name)

    yield SystemSpec(OURS, role="ours", precision="auto", backend=options.backend)
    if options.precision != "auto":
        name = f"{OURS}-{options.precision}"
        lacking = options.precision in QUANTISED.keys() - setup.manifest.parity.keys()
        absent = f"the bundle was exported without {options.precision}" if lacking else None
        yield SystemSpec(name, role="variant", precision=options.precision, backend=options.backend, absent=absent)
    for backend in GPU_BACKENDS if setup.gpu else ():
        if wanted(name := f"{OURS}-{backend}") and backend != options.backend:
            yield SystemSpec(name, role="variant", precision="fp16", backend=backend, absent=missing_backend(backend))
    for peer in plugin_for(setup.task).peers:
        fits = setup.device_type in peer.devices and (peer.precision != "int8" or options.precision == "int8")
        if fits and wanted(peer.name) and peer.only in (None, *options.measures):
            absent = missing_original(setup, *peer.needs) or (None if named(peer.name) else _skip_reason(peer, setup))
            same_as = peer.same_as if peer.same_as and wanted(peer.same_as) else None
            yield replace(peer, precision=peer.precision or setup.precision, same_as=same_as, absent=absent)


def check_peers(names: Sequence[str], tasks: Sequence[str]) -> None:
    """Raise UsageError if a name in `--peers` belongs to none of the tasks, as it would otherwise be ignored."""
    known = {peer.name for task in tasks for peer in plugin_for(task).peers}
    known |= {f"{OURS}-{each}" for each in GPU_BACKENDS}
    for name in names:
        task, _, own = name.rpartition(":")
        if name not in ("all", "none") and (own not in known or task not in ("", *tasks)):
            raise UsageError(f"{name!r} is not a peer of {' or '.join(tasks)}: all, none, {', '.join(sorted(known))}")
