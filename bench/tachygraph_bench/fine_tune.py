"""Fine-tune a pretrained CANINE to find line breaks, so that lower precision can be judged on real weights."""

import random
from pathlib import Path
from typing import Annotated

import torch
import typer
from transformers import CanineModel

from tachygraph_bench.demo import linebreaks, training
from tachygraph_bench.standins.linebreaks import save
from tachygraph_export.linebreaks.original import BoundaryClassifier


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The data; see docs/demo.md.")],
    checkpoint: Annotated[Path, typer.Argument(help="A new folder, which gets the published layout.")],
    base: Annotated[str, typer.Option(help="A Hub id or folder.")] = "google/canine-c",
    steps: Annotated[int, typer.Option(min=1)] = 240,
) -> None:
    """Fine-tune a pretrained CANINE to find line breaks."""
    training.show_progress()
    checkpoint.mkdir(parents=True)
    random.seed(0)
    torch.manual_seed(0)
    canine = CanineModel.from_pretrained(base, attention_probs_dropout_prob=0.0, hidden_dropout_prob=0.0)
    model = BoundaryClassifier(canine.config)
    model.canine, canine.pooler = canine, None
    canine.char_embeddings.requires_grad_(False)
    training.fit(model, linebreaks.objective(model, data), steps=steps, rate=1e-4, pretrained=True)
    save(model, checkpoint, threshold=0.5)


if __name__ == "__main__":
    typer.run(main)
