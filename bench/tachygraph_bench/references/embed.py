"""Flair's embeddings and bits per character, one text at a time, in plain torch."""

import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from tachygraph.task import Text
from tachygraph.tasks.embed.words import split_words
from tachygraph_export.embed import original
from tachygraph_export.embed.original import LanguageModel
from tachygraph_kernels.rows import Array


def files(sources: Sequence[Path]) -> list[Path]:
    return [source if source.is_file() else source / original.FILE for source in sources]


def words_of(text: Text) -> list[str]:
    return [unicodedata.normalize("NFC", word.text) for word in split_words(text)]


class EmbedReference:
    def __init__(self, sources: Sequence[Path], *, device: str = "cpu") -> None:
        self.models = [original.load(file).to(device) for file in files(sources)]

    def __call__(self, text: Text) -> Array:
        words, halves = words_of(text), []
        for model in self.models:
            _, states = _read(model, " ".join(words))
            forward, place, places = model.direction == "forward", len(model.delimiter) - 1, []
            for word in words if forward else reversed(words):
                place += len(word) + 1
                places.append(place)
            halves.append(states[places if forward else places[::-1]].cpu().numpy())
        return np.concatenate(halves, 1)

    def bits_per_character(self, text: str) -> dict[str, float]:
        bits = {}
        for model in self.models:
            ids, states = _read(model, " ".join(unicodedata.normalize("NFC", text).split()))
            assert model.decoder
            skipped = len(model.delimiter)
            loss = torch.nn.functional.cross_entropy(model.decoder(states[skipped - 1 : -2]), ids[skipped:-1])
            bits[model.direction] = loss.item() / math.log(2)
        return bits


def _read(model: LanguageModel, sentence: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Run one direction on a sentence. Return its input ids and the hidden state after each."""
    read = model.delimiter + (sentence if model.direction == "forward" else sentence[::-1]) + " "
    ids = torch.tensor([model.characters.get(character, 0) for character in read], device=model.encoder.weight.device)
    return ids, model(ids[:, None])[0][:, 0]
