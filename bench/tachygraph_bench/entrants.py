"""Which systems take part, and why the others can't."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from tachygraph.bundle import Bundle
from tachygraph.errors import UsageError
from tachygraph.parity import QUANTISED
from tachygraph_bench.options import GPU_BACKENDS, Options, uninstalled
from tachygraph_bench.plugin import Peer, Setup
from tachygraph_bench.records import OURS
from tachygraph_bench.tasks import plugin_for
from tachygraph_kernels import machine


@dataclass(frozen=True, kw_only=True)
class Entrant:
    name: str
    role: str
    precision: str
    """What it is asked for. Once it is open, it may name another."""
    backend: str | None = None
    """Ours have one."""
    only: str | None = None
    same_as: str | None = None
    absent: str | None = None
    """Why it can't run here."""


def missing(setup: Setup, *modules: str) -> str | None:
    """Why the original model can't be run."""
    if not setup.sources:
        return "a bundle does not hold the original model: name it with --checkpoint"
    lacking = [module for module in ("torch", "transformers", *modules) if not find_spec(module)]
    return f"{lacking[0]} is not installed (extra [bench])" if lacking else None


def _pointless(peer: Peer, setup: Setup) -> str | None:
    """Say why this peer is not worth timing here, unless the user names it."""
    if peer.precision == "bf16" and (flags := machine.processor()) and "bf16" not in flags:
        return "this CPU has no BF16 instructions; name it in --peers to time it anyway"
    return "with one thread there is only one stream" if peer.per_core and setup.threads == 1 else None


def entrants(setup: Setup, options: Options) -> Iterator[Entrant]:
    """Ours comes first, in its default precision."""

    def named(name: str) -> bool:
        return name in options.peers or f"{setup.task}:{name}" in options.peers

    def wanted(name: str) -> bool:
        return "all" in options.peers or named(name)

    yield Entrant(name=OURS, role="ours", precision="auto", backend=options.backend)
    if options.precision != "auto":
        name = f"{OURS}-{options.precision}"
        lacking = options.precision in QUANTISED.keys() - Bundle.open(setup.bundle).manifest.parity.keys()
        absent = f"the bundle was exported without {options.precision}" if lacking else None
        yield Entrant(name=name, role="variant", precision=options.precision, backend=options.backend, absent=absent)
    for backend in GPU_BACKENDS if setup.gpu else ():
        if wanted(name := f"{OURS}-{backend}") and backend != options.backend:
            yield Entrant(name=name, role="variant", precision="fp16", backend=backend, absent=uninstalled(backend))
    for peer in plugin_for(setup.task).peers:
        fits = setup.kind in peer.devices and (peer.precision != "int8" or options.precision == "int8")
        if fits and wanted(peer.name) and peer.only in (None, *options.measures):
            yield Entrant(
                name=peer.name,
                role=peer.role,
                precision=peer.precision or setup.precision,
                only=peer.only,
                same_as=peer.same_as if peer.same_as and wanted(peer.same_as) else None,
                absent=missing(setup, *peer.needs) or (None if named(peer.name) else _pointless(peer, setup)),
            )


def check_peers(names: Sequence[str], tasks: Sequence[str]) -> None:
    """A misspelt peer would silently be left out."""
    known = {peer.name for task in tasks for peer in plugin_for(task).peers}
    known |= {f"{OURS}-{each}" for each in GPU_BACKENDS}
    for name in names:
        task, _, own = name.rpartition(":")
        if name not in ("all", "none") and (own not in known or task not in ("", *tasks)):
            raise UsageError(f"{name!r} is not a peer of {' or '.join(tasks)}: all, none, {', '.join(sorted(known))}")
