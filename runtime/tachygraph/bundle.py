"""A bundle on disk: its manifest, and the check that its files are whole."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from tachygraph.errors import BundleError
from tachygraph.parity import QUANTISED
from tachygraph_kernels.rows import Port, Signature

FORMAT = 1
MANIFEST = "manifest.json"
GRAPH = "model.onnx"
WEIGHTS = "model.weights"
PROBES = "probes.npz"
DERIVED = ("tensorrt*.engine", "tensorrt*.json", "cubins", ".engine.*")
"""Patterns of what `build` adds to a bundle."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    task: str
    labels: list[str]
    settings: dict[str, Any]
    """How the task encodes and decodes."""
    signature: Signature
    lean: bool
    """The graph is our restatement of the network, which the `cuda` backend can run."""
    source: str
    revision: str | None = None
    licence: str | None = None
    demo: dict[str, Any] | None = None
    """For a demo model only: its training data, held-out score and baseline."""
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The `offset` in the weights file and the `shape` of each large embedding table, by its name in the graph."""
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each file's `bytes` and `sha256`. Engines and cubins are derived from these, and are not listed."""
    parity: dict[str, Any] = field(default_factory=dict)
    """The export's comparison with torch, by precision."""

    def write(self, folder: Path) -> None:
        text = json.dumps(asdict(self), ensure_ascii=False, indent=1)
        (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")


def quantised_graph(precision: str) -> str:
    return f"model.{precision}.onnx"


def describe_file(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {"bytes": path.stat().st_size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def is_bundle(folder: Path) -> bool:
    """Whole or damaged. One of these names alone may be a checkpoint's."""
    return sum((folder / name).exists() for name in (MANIFEST, GRAPH, WEIGHTS, PROBES)) > 1


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path | str) -> Self:
        """Read the manifest and check the files. Weights are checked by size only, as they are memory-mapped."""
        from tachygraph.tasks import TASKS  # they import this module

        path = Path(path)
        try:
            if not path.is_dir():
                raise BundleError(
                    f"{path} is a file; name the bundle's folder" if path.exists() else f"{path} does not exist"
                )
            if not (path / MANIFEST).is_file():
                raise BundleError(f"{path} is not a bundle: it has no {MANIFEST}. `tachygraph export` makes one")
            fields = json.loads((path / MANIFEST).read_bytes())
            if fields["format"] > FORMAT:
                raise BundleError(f"{path} has bundle format {fields['format']}: upgrade tachygraph to open it")
            signature = fields["signature"]
            for side in ("inputs", "outputs"):
                signature[side] = {name: Port(**port) for name, port in signature[side].items()}
            bundle = cls(path, Manifest(**fields | {"signature": Signature(**signature)}))
            if bundle.manifest.task not in TASKS:
                raise KeyError(bundle.manifest.task)
            if unlisted := {GRAPH, PROBES} - bundle.manifest.files.keys():
                raise KeyError(*unlisted)
            bundle.check_files(weights=False)
        except PermissionError as error:
            raise BundleError(f"can't read the bundle: {error}") from error
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise BundleError(f"{path} is damaged: {MANIFEST} can't be used ({error!r}). Export it again") from error
        return bundle

    def check_files(self, *, weights: bool) -> None:
        for name, expected in self.manifest.files.items():
            file = self.path / name
            if not file.is_file():
                fault = "is missing"
            elif not os.access(file, os.R_OK):  # ONNX Runtime would give only the error's number
                raise BundleError(f"can't read the bundle: no permission for {file}")
            elif file.stat().st_size != expected["bytes"]:
                fault = f"has {file.stat().st_size:,} bytes instead of {expected['bytes']:,}"
            elif (weights or file.suffix != ".weights") and describe_file(file) != expected:
                fault = "does not match its checksum"
            else:
                continue
            raise BundleError(f"{self.path} is damaged: {name} {fault}. Copy or export it again")

    def doubt(self, precision: str) -> float:
        """How far that precision may move a value that meets a threshold. Raises if the bundle lacks its weights."""
        if precision not in QUANTISED:
            return 0.0
        if precision not in self.manifest.parity:
            raise BundleError(
                f"{self.name} has no {precision} weights. They are made from a sample of your text: "
                f"`tachygraph export SOURCE -o BUNDLE --precision {precision} --calibrate FILE`"
            )
        return self.manifest.parity[precision].get("doubt", 0.0)

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def digest(self) -> str:
        """Identifies the graph and its weights."""
        return hashlib.sha256(json.dumps(self.manifest.files, sort_keys=True).encode()).hexdigest()[:16]
