"""What a stopped run leaves behind, so that it can go on."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tachygraph.bundle import Bundle
from tachygraph.errors import UsageError
from tachygraph.formats.read.inputs import Input


@dataclass(slots=True)
class Tally:
    """How far a run has come."""

    documents: int = 0
    failures: int = 0
    sizes: list[int] = field(default_factory=list)
    """The bytes that those documents fill in each of the output's files."""


def bundle_identity(bundle: Bundle) -> str:
    """Its weights, and the labels and thresholds that the manifest holds."""
    manifest = bundle.manifest
    return hashlib.sha256(json.dumps([bundle.digest, manifest.labels, manifest.settings]).encode()).hexdigest()[:16]


def describe_inputs(inputs: Sequence[Input]) -> str | None:
    """None if they can't be read a second time."""
    digest = hashlib.sha256()
    for each in inputs:
        if not each.repeatable:
            return None
        digest.update(repr((each.name, each.kind, each.size, each.changed, each.data)).encode())
    return digest.hexdigest()


class Journal:
    """The run's settings and its tally, in one small file that is replaced whole."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.path, self._next = path, path.with_name(path.name + ".new")
        self._settings = json.loads(json.dumps(settings))

    def load(self, *, resume: bool, restart: bool) -> Tally:
        """Where to begin."""
        if restart or not self.path.exists():
            return Tally()
        try:
            saved = json.loads(self.path.read_bytes())
            settings, tally = dict(saved["settings"]), Tally(**saved["tally"])
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{self.path} is damaged: add --restart to begin again") from None
        if not resume:
            if tally.documents and settings.get("inputs"):
                raise UsageError(
                    f"an earlier run stopped after {tally.documents:,} documents ({self.path}): "
                    "add --resume to finish it, or --restart to discard it"
                )
            return Tally()
        if changed := [name for name, value in self._settings.items() if settings.get(name) != value]:
            raise UsageError(
                f"can't resume, since these have changed: {', '.join(changed)}. "
                "Repeat the earlier command on the same files, or add --restart to begin again"
            )
        return tally

    def save(self, tally: Tally) -> None:
        with self._next.open("w", encoding="utf-8") as file:
            json.dump({"settings": self._settings, "tally": asdict(tally)}, file)
            file.flush()
            os.fsync(file.fileno())
        self._next.replace(self.path)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        self._next.unlink(missing_ok=True)
