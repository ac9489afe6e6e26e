"""Load a token classifier with transformers."""

from typing import Any

import transformers

from tachygraph.errors import ExportError
from tachygraph_export.checkpoint import Checkpoint


def load_model(checkpoint: Checkpoint, *, trust_remote_code: bool) -> Any:
    """Load the torch model in FP32, and raise if any of its weights is missing from the checkpoint."""
    config = checkpoint.json("config.json")
    if not isinstance(config, dict):
        raise ExportError(f"config.json in {checkpoint.name} is not a JSON object")
    if "AutoModelForTokenClassification" in config.get("auto_map", {}):
        # Otherwise transformers would put its own class of that model type in the place of the authors'.
        checkpoint.require_trust(trust_remote_code)
    kinds = config.get("architectures") or []
    if kinds and not any("TokenClassification" in kind for kind in kinds) and "auto_map" not in config:
        # The head of a sequence classifier has the same names and shapes, so it would load.
        raise ExportError(f"{checkpoint.name} is a {kinds[0]}, not a token classifier")
    try:
        model, report = transformers.AutoModelForTokenClassification.from_pretrained(
            checkpoint.folder, trust_remote_code=trust_remote_code, output_loading_info=True, dtype="float32"
        )
    except Exception as error:  # transformers and its file readers raise many kinds of error.
        reason = str(error).partition("\n")[0]
        raise ExportError(f"transformers can't load {checkpoint.name} as a token classifier: {reason}") from error
    if missing := sorted(report["missing_keys"]):
        names = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
        raise ExportError(f"{checkpoint.name} has no weights for {names}, so its labels would be random")
    if any(name.startswith("crf.") for name in report["unexpected_keys"]):
        raise ExportError(f"{checkpoint.name} decodes with a CRF, which tachygraph does not run")
    if sorted(model.config.id2label) != list(range(model.config.num_labels)):
        raise ExportError(f"id2label in the config.json of {checkpoint.name} does not number its labels from 0")
    return model.eval()
