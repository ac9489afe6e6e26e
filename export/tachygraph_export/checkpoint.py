"""Find or download a checkpoint, and read its metadata."""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import yaml
from huggingface_hub import constants

from tachygraph.errors import ExportError
from tachygraph.sources import require_hub_id
from tachygraph.tasks import TASKS

_WANTED = ["*.json", "*.txt", "*.model", "*.py", "*.safetensors", "README.md", "LICEN[CS]E*", "best*.pt"]
_ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors", "adapter_model.bin")
_TIMEOUT = 10


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    name: str
    """The name is the Hub id, or the local name without the folders above it."""
    folder: Path
    file: Path | None = None
    """This is set if the user named one file in the folder."""
    revision: str | None = None

    def require(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise ExportError(f"{self.name} has no {name}")
        return self.folder / name

    def require_trust(self, given: bool) -> None:
        if not given:
            raise ExportError(
                f"{self.name} has its own Python code, which export runs. Read it in {self.folder}, "
                "then pass --trust-remote-code"
            )

    def require_no_adapter(self) -> None:
        """Refuse a PEFT adapter. Without peft, transformers ignores it, so the base model would pass for the result."""
        if found := [name for name in _ADAPTER_FILES if (self.folder / name).exists()]:
            raise ExportError(
                f"{self.name} has a LoRA or other PEFT adapter ({found[0]}), which export does not apply. Merge it "
                "into its base model with `peft.PeftModel.from_pretrained(base_model, ADAPTER).merge_and_unload()`, "
                "save the result and its tokenizer in a new folder, and export that. If the weights here are merged "
                "already, export a copy without the adapter's files"
            )

    def json(self, name: str) -> Any:
        try:
            return json.loads(self.require(name).read_bytes())
        except ValueError as error:
            raise ExportError(f"{name} in {self.name} is not valid JSON: {error}") from error

    @property
    def licence(self) -> str | None:
        """Return the licence that the model card's metadata names, if it names one."""
        try:
            # huggingface_hub.metadata_load would read the card in the locale's encoding.
            card = (self.folder / "README.md").read_text(encoding="utf-8-sig", errors="replace")
            header = re.match(r"\s*---\n(.*?)\n---(\n|$)", card, re.DOTALL)
            fields = header and yaml.safe_load(header[1])
        except (OSError, ValueError, yaml.YAMLError):
            return None
        licence = (fields.get("license_name") or fields.get("license")) if isinstance(fields, dict) else None
        return ", ".join(licence) if isinstance(licence, list) else licence


def fetch(source: str) -> Checkpoint:
    """Resolve `source`, which is a folder, a file or a Hub id. A Hub repository is downloaded."""
    path = Path(source).absolute()
    if path.is_dir():
        return Checkpoint(name=path.resolve().name, folder=path)
    if path.is_file():
        return Checkpoint(name=f"{path.parent.name}/{path.name}", folder=path.parent, file=path)
    require_hub_id(source, ExportError)
    try:
        folder = _download(source)
    except Exception as error:  # The client's errors depend on its version and transport.
        advice = (
            "With local copies of both: `tachygraph export FORWARD BACKWARD -o BUNDLE`, then `--model BUNDLE`"
            if source in TASKS["embed"].published  # `--model FOLDER` would give half of each vector.
            else "With a local copy: `--model FOLDER`, or `tachygraph export FOLDER -o BUNDLE`"
        )
        if _denied(error) or _denied(error.__cause__):
            advice = f"If it is gated or private, get access on its page and set HF_TOKEN to your token. {advice}"
        raise ExportError(
            f"{source} is not a local path, and can't be downloaded from {constants.ENDPOINT} "
            f"({type(error).__name__}). {advice}"
        ) from error
    return Checkpoint(name=source, folder=folder, revision=folder.name)


def _denied(error: BaseException | None) -> bool:
    """Return whether `error` may mean a lack of access. The Hub reports a private repository as missing."""
    return getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404)


def _download(repository: str) -> Path:
    download = partial(huggingface_hub.snapshot_download, repository, ignore_patterns=["*/*"])
    # This call has a timeout. The download itself would wait for minutes on a network that does not answer.
    try:
        listed = huggingface_hub.model_info(repository, timeout=_TIMEOUT)
    except Exception as error:
        try:
            return Path(download(allow_patterns=_WANTED, local_files_only=True))
        except OSError:
            raise error from None
    names = [each.rfilename for each in listed.siblings or () if "/" not in each.rfilename]
    older = [] if any(name.endswith(".safetensors") for name in names) else ["pytorch_model*.bin"]
    return Path(download(allow_patterns=_WANTED + older))
