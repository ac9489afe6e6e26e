"""Load a Flair character language model into plain torch modules, arranged as flair arranges them."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from tachygraph.errors import ExportError
from tachygraph_export.embed import pickles

FILE = "best-lm.pt"


class LanguageModel(nn.Module):
    def __init__(
        self, *, characters: int, embedding: int, hidden: int, layers: int, nout: int | None, decoder: bool = True
    ) -> None:
        super().__init__()
        self.width = nout or hidden
        self.encoder = nn.Embedding(characters, embedding)
        self.rnn = nn.LSTM(embedding, hidden, layers)
        self.proj = nn.Linear(hidden, nout) if nout else None
        self.decoder = nn.Linear(self.width, characters) if decoder else None
        self.direction, self.delimiter = "forward", "\n"
        self.characters: dict[str, int] = {}

    def forward(self, ids: torch.Tensor, state: Any = None) -> tuple[torch.Tensor, Any]:
        """Return the outputs and the final state for `ids`, which is [length, batch]."""
        states, state = self.rnn(self.encoder(ids), state)
        return self.proj(states) if self.proj else states, state


def load(path: Path) -> LanguageModel:
    saved = pickles.load(path)
    if not isinstance(saved, dict) or not {"state_dict", "dictionary", "is_forward_lm"} <= saved.keys():
        raise ExportError(f"{path} is not a Flair language model: it has no state_dict, dictionary and is_forward_lm")
    if (kind := str(saved.get("recurrent_type", "LSTM"))).upper() != "LSTM":
        raise ExportError(f"{path} holds a {kind}; only LSTM language models can be exported")
    try:
        weights = {name: tensor.float() for name, tensor in saved["state_dict"].items()}
        with torch.device("meta"):
            model = LanguageModel(
                characters=len(weights["encoder.weight"]),
                embedding=saved["embedding_size"],
                hidden=saved["hidden_size"],
                layers=min(saved["nlayers"], len(weights)),
                nout=saved["nout"],
                decoder="decoder.weight" in weights,
            )
        model.load_state_dict(weights, assign=True)
        items = {item.decode(): int(index) for item, index in saved["dictionary"].item2idx.items()}
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ExportError(f"{path} does not hold the language model that it describes: {error!r}") from error
    model.direction = "forward" if saved["is_forward_lm"] else "backward"
    model.delimiter = saved.get("document_delimiter", "\n")
    model.characters = {item: index for item, index in items.items() if len(item) == 1}
    if not isinstance(model.delimiter, str) or not model.delimiter:
        raise ExportError(f"{path} has no document_delimiter, which every sentence starts from")
    if not model.characters or not all(0 <= index < model.encoder.num_embeddings for index in items.values()):
        raise ExportError(f"the dictionary of {path} does not fit its {model.encoder.num_embeddings} embeddings")
    return model.eval().requires_grad_(False)
