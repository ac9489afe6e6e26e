"""Checkpoint in, verified bundle out."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from tachygraph import backends, probes
from tachygraph.backends.base import Limits
from tachygraph.bundle import GRAPH, MANIFEST, PROBES, WEIGHTS, Bundle, Manifest, describe_file
from tachygraph.errors import BackendError, ExportError
from tachygraph.rows import Outputs, Rows
from tachygraph.sources import Source
from tachygraph.tasks import TASKS, task_class
from tachygraph_export import weights
from tachygraph_export.checkpoint import Checkpoint, fetch
from tachygraph_export.draft import Draft


def export(
    sources: Sequence[Source],
    output: Source,
    *,
    task: str | None = None,
    trust_remote_code: bool = False,
    tensorrt: bool | None = None,
    demo: Mapping[str, Any] | None = None,
) -> Bundle:
    """Write a bundle, or nothing. `task` settles what a token classifier is for; `tensorrt=None` builds if it can."""
    output = Path(output)
    if output.exists() and not (output.is_dir() and ((output / MANIFEST).exists() or not any(output.iterdir()))):
        raise ExportError(f"{output} exists and is not a bundle; choose another name")
    checkpoints = [fetch(str(source)) for source in sources]
    exporter = import_module(f"tachygraph_export.{_family(checkpoints[0])}")
    with torch.no_grad():
        draft: Draft = exporter.draft(checkpoints, task=task, trust_remote_code=trust_remote_code)
        if task not in (None, draft.task):
            raise ExportError(f"{checkpoints[0].name} is a model for `{draft.task}`, not for `{task}`")
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{output.name}.", dir=output.parent) as scratch:
            folder = Path(scratch, "new")
            folder.mkdir()
            _write(draft, checkpoints, folder, demo)
            if output.exists():
                output.rename(Path(scratch, "old"))
            folder.rename(output)
    return Bundle.open(output)


def _family(checkpoint: Checkpoint) -> str:
    """The module that exports this checkpoint, by the published file layouts."""
    names = {file.name for file in checkpoint.folder.iterdir()}
    if checkpoint.file and checkpoint.file.suffix == ".pt":
        return "linebreaks" if checkpoint.file.name == "best_model.pt" or "threshold.json" in names else "embed"
    for family, marks in (
        ("embed", {"best-lm.pt"}),
        ("linebreaks", {"best_model.pt", "threshold.json"}),
        ("restore", {"char_vocab.json", "word_vocab.json"}),
        ("tokens", {"config.json"}),
    ):
        if names & marks:
            return family
    raise ExportError(f"{checkpoint.name} is not a checkpoint: it has no config.json, best_model.pt or best-lm.pt")


def _write(draft: Draft, checkpoints: Sequence[Checkpoint], folder: Path, demo: Mapping[str, Any] | None) -> None:
    weights.save(draft.network, folder / GRAPH, folder / WEIGHTS)
    for name, text in draft.files.items():
        (folder / name).write_text(text, encoding="utf-8")
    for checkpoint in checkpoints:
        for licence in checkpoint.folder.glob("LICEN[CS]E*"):
            shutil.copyfile(licence, folder / licence.name)
    manifest = Manifest(
        task=draft.task,
        labels=list(draft.labels),
        settings=dict(draft.settings),
        signature=draft.signature,
        lean=draft.lean,
        source=" + ".join(checkpoint.name for checkpoint in checkpoints),
        revision=" + ".join(each.revision for each in checkpoints if each.revision) or None,
        licence=", ".join(dict.fromkeys(each.licence for each in checkpoints if each.licence)) or None,
        demo=dict(demo) if demo else None,
    )
    bundle = Bundle(folder, manifest)
    recorded = _record(draft, bundle)
    probes.save(folder / PROBES, recorded)
    ((name, settings),) = backends.candidates(task_class(draft.task).batch_tokens, device="cpu")
    try:
        parity = probes.check(bundle, backends.create(bundle, name, settings), "fp32", recorded)
    except BackendError as error:
        raise ExportError(f"the export of {manifest.source} failed its parity check: {error}") from error
    files = {file.name: describe_file(file) for file in sorted(folder.iterdir())}
    replace(manifest, files=files, parity={"fp32": asdict(parity)}).write(folder)


def _record(draft: Draft, bundle: Bundle) -> list[probes.Probe]:
    """Run the task on the torch model, and keep what passes between them."""
    kind = task_class(draft.task)
    task = kind(bundle, Limits(tokens=kind.batch_tokens["cpu"], rows=kind.batch_tokens["cpu"]))
    recorded = []

    def forward(rows: Rows, _: tuple[str, ...]) -> Outputs:
        recorded.append(probes.Probe(rows, draft.reference(rows, tuple(draft.signature.outputs))))
        return {name: values.copy() for name, values in recorded[-1].expected.items()}

    for texts in draft.probes:
        task.run(texts, forward, TASKS[draft.task].options(**draft.probe_options))
    return recorded
