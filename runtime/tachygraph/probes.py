"""Probes: inputs stored in a bundle with torch's outputs, so that any backend can be checked without torch."""

import hashlib
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tachygraph.backends.base import Backend, Settings, is_exact
from tachygraph.batcher import Batcher, Job
from tachygraph.bundle import PROBES, Bundle, Manifest
from tachygraph.errors import BackendError, DocumentError
from tachygraph.parity import QUANTISED, Parity, compare
from tachygraph.version import __version__
from tachygraph_kernels import machine
from tachygraph_kernels.rows import Outputs, Rows


class Probe(NamedTuple):
    rows: Rows
    expected: Outputs


def save(path: Path, probes: Sequence[Probe]) -> None:
    arrays: dict[str, Any] = {
        f"{index}/{kind}/{name}": values
        for index, (rows, expected) in enumerate(probes)
        for kind, named in (("inputs", rows.inputs), ("counts", rows.counts), ("outputs", expected))
        for name, values in named.items()
    }
    np.savez_compressed(path, **arrays)


def load(bundle: Bundle) -> list[Probe]:
    found: dict[str, dict[str, Outputs]] = {}
    with np.load(io.BytesIO(bundle.read(PROBES)), allow_pickle=False) as arrays:
        for key in arrays:
            index, kind, name = key.split("/")
            found.setdefault(index, {}).setdefault(kind, {})[name] = arrays[key]
    return [Probe(Rows(each["inputs"], each["counts"]), each["outputs"]) for each in found.values()]


def measure(
    manifest: Manifest, forward: Callable[[Rows, tuple[str, ...]], Outputs], precision: str, probes: Sequence[Probe]
) -> Parity:
    """Compare `forward` with torch on the probes, for the outputs that are computed in that precision."""
    quantised, pairs = precision in QUANTISED, []
    for rows, expected in probes:
        pairs.append((expected, forward(rows, tuple(name for name in expected if not (quantised and is_exact(name))))))
    limit = manifest.parity.get(precision, {}).get("limit") if quantised else None
    return compare(manifest.signature.outputs, pairs, precision, limit=limit)


def check(bundle: Bundle, backend: Backend, precision: str, probes: Sequence[Probe]) -> Parity:
    """Run the probes, and raise BackendError unless the backend gives torch's outputs."""
    batcher = Batcher(backend, bundle.manifest.signature)
    try:
        parity = measure(bundle.manifest, lambda rows, names: batcher.run(rows, names, Job()), precision, probes)
    except DocumentError as error:
        raise BackendError(f"{backend.name} fails the probes: {error}") from error
    if not parity.passed:
        raise BackendError(f"{backend.name} does not match torch on the probes: {parity}")
    if precision in QUANTISED and any(map(is_exact, bundle.manifest.signature.outputs)):
        # A call for every output is an exact one.
        check(bundle, backend, "fp32" if backend.name == "onnxruntime" else QUANTISED[precision], probes)
    return parity


def check_once(bundle: Bundle, backend: Backend, settings: Settings) -> None:
    """Check a backend that has not yet passed with this bundle. With no writable cache, that is at every load."""
    key = repr((__version__, bundle.manifest.checksum, backend.name, backend.identity, settings.precision))
    stamp = machine.cache_folder() / "checked" / hashlib.sha256(key.encode()).hexdigest()[:32]
    with suppress(OSError):
        if stamp.exists():
            return
    probes = load(bundle)
    # ONNX Runtime took every probe on a CPU at export, and all of them would delay its start by seconds.
    as_at_export = backend.name == "onnxruntime" and settings.gpu is None
    check(bundle, backend, settings.precision, probes[:1] if as_at_export else probes)
    with suppress(OSError):
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()
