"""Which systems take part, and why the others can't."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from tachygraph.backends import BACKENDS
from tachygraph.bundle import Bundle
from tachygraph.errors import UsageError
from tachygraph.parity import QUANTISED
from tachygraph_bench.options import Options, uninstalled
from tachygraph_bench.plugin import Setup
from tachygraph_bench.records import OURS
from tachygraph_bench.tasks import plugin_for


@dataclass(frozen=True, kw_only=True)
class Entrant:
    name: str
    role: str
    precision: str
    backend: str | None = None
    """Ours have one."""
    network_only: bool = False
    absent: str | None = None
    """Why it can't run here."""


def missing(setup: Setup, *modules: str) -> str | None:
    """Why the original model can't be run."""
    if not setup.sources:
        return "a bundle does not hold the original model: name it with --checkpoint"
    lacking = [module for module in ("torch", "transformers", *modules) if not find_spec(module)]
    return f"{lacking[0]} is not installed (extra [bench])" if lacking else None


def entrants(setup: Setup, options: Options) -> Iterator[Entrant]:
    """Ours comes first, in the precision that the peers are compared in."""

    def wanted(name: str) -> bool:
        return not {"all", name, f"{setup.task}:{name}"}.isdisjoint(options.peers)

    yield Entrant(name=OURS, role="ours", precision=setup.precision, backend=options.backend)
    if options.precision not in ("auto", setup.precision):
        name = f"{OURS}-{options.precision}"
        lacking = options.precision in QUANTISED.keys() - Bundle.open(setup.bundle).manifest.parity.keys()
        absent = f"the bundle was exported without {options.precision}" if lacking else None
        yield Entrant(name=name, role="variant", precision=options.precision, backend=options.backend, absent=absent)
    for backend in BACKENDS if setup.gpu else ():
        if wanted(name := f"{OURS}-{backend}") and backend != options.backend:
            yield Entrant(name=name, role="variant", precision="fp16", backend=backend, absent=uninstalled(backend))
    for peer in plugin_for(setup.task).peers:
        fits = setup.kind in peer.devices and (peer.precision != "int8" or options.precision == "int8")
        if fits and wanted(peer.name) and (not peer.network_only or "network" in options.measures):
            yield Entrant(
                name=peer.name,
                role=peer.role,
                precision=peer.precision or setup.precision,
                network_only=peer.network_only,
                absent=missing(setup, *peer.needs),
            )


def check_peers(names: Sequence[str], tasks: Sequence[str]) -> None:
    """A misspelt peer would silently be left out."""
    known = {peer.name for task in tasks for peer in plugin_for(task).peers} | {f"{OURS}-{each}" for each in BACKENDS}
    for name in names:
        task, _, own = name.rpartition(":")
        if name not in ("all", "none") and (own not in known or task not in ("", *tasks)):
            raise UsageError(f"{name!r} is not a peer of {' or '.join(tasks)}: all, none, {', '.join(sorted(known))}")
