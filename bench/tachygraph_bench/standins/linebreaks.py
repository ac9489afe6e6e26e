"""A CANINE line-break classifier with random weights."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch

from tachygraph.tasks.linebreaks.task import encode, logit
from tachygraph_bench.standins import Size
from tachygraph_export.linebreaks import original

SIZES = {
    "tiny": {"width": 128, "layers": 2, "inner": 256, "buckets": 500},
    "full": {"width": 768, "layers": 12, "inner": 3072, "buckets": 16384},
}
THRESHOLD = 0.0017
_LINES = (
    "los tratos de que aqui se habla son de tres mane",
    "ras, y cada vna tiene su justo precio.",
    "Secundo quaeritur an liceat vendere rem",
    "carius quam valeat: & respon",
    "detur quod non, nisi ratione damni emergentis aut lucri",
    "cessantis.",
    "¶ Del cambio que llaman seco, y por que razon es re",
    "prouado de todos los doctores",
    "asi theologos como juristas",
)


def write(folder: Path, *, size: Size, seed: int = 0, texts: Sequence[str] = (), **sizes: int) -> list[Path]:
    """Write the stand-in. `sizes` overrides `width` (a multiple of 64), `layers`, `inner` or `buckets` (at least 128).

    The network reads code points, so it has no vocabulary to learn from `texts`.
    """
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = original.BoundaryClassifier(original.configure(**SIZES[size] | sizes)).eval()
        for name, values in model.named_parameters():
            # Zero biases, unit gains and flat attention would hide a bug in the exported graph.
            if values.ndim == 1:
                values.normal_(float("LayerNorm.weight" in name), 0.1)
            elif "embeddings" not in name and "canine.encoder" not in name:
                values.normal_(0, values[0].numel() ** -0.5)
        # The bias centres the logits on the threshold, so that both answers occur.
        middle = model(**original.pad(encode(list(pairwise(_LINES))))).mean()
        model.classifier.bias += logit(THRESHOLD) - middle
    return save(model, folder, threshold=THRESHOLD)


def save(model: original.BoundaryClassifier, folder: Path, *, threshold: float) -> list[Path]:
    """Write a model in the published layout."""
    torch.save(model.state_dict(), folder / original.WEIGHTS)
    (folder / original.THRESHOLD).write_text(json.dumps({"threshold": threshold}), encoding="utf-8")
    return [folder]
