"""Training batches: damaged at random in every mode, with a word id for each character."""

import json
import random
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from vocab_categories import tokenize_text

IGNORE = -100


def load_word_vocab(path: str) -> dict[str, int]:
    return json.loads(Path(path).read_bytes())


class DualEmbRoformerCollator:
    def __init__(self, char_vocab: dict[str, int], word_vocab: dict[str, int], mode: str = "train") -> None:
        self.ids, self.words, self.rate = char_vocab, word_vocab, 0.2 if mode == "train" else 0.02
        self.entries = {index: entry for entry, index in char_vocab.items()}

    def __call__(self, features: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        rows = [self.row(each.get("input_ids") or tokenize_text(each["text"], self.ids)) for each in features]
        return {
            name: pad_sequence([torch.tensor(row[name]) for row in rows], True, IGNORE if "labels" in name else 0)
            for name in rows[0]
        }

    def row(self, ids: list[int]) -> dict[str, list[int]]:
        whole = ["[SOS]", *(self.entries[index] for index in ids)]
        tokens = ["[-]" if len(token) == 1 and random.random() < self.rate else token for token in whole]
        origins, longer = list(range(len(whole))), [IGNORE] * len(whole)
        start, size = random.randrange(1, len(whole)), random.randint(0, 4)
        if (lost := whole[start : start + size]) and all(len(token) == 1 for token in lost):
            gap = slice(start, start + size)
            tokens[gap], origins[gap], longer[gap] = ["[#]"], [start], [int(len(lost) > 1)]
        answers = [
            whole[at] if token == "[-]" != whole[at] else None for token, at in zip(tokens, origins, strict=True)
        ]
        return {
            "input_ids": [self.ids[token] for token in tokens],
            "word_ids": self.word_ids(tokens, whole, origins),
            "attention_mask": [1] * len(tokens),
            "labels": [self.ids[answer] if answer else IGNORE for answer in answers],
            "unk_labels": longer,
        }

    def word_ids(self, tokens: list[str], whole: list[str], origins: list[int]) -> list[int]:
        """`origins` has each token's place in the undamaged text, `whole`."""
        return self.look_up(tokens)

    def look_up(self, tokens: list[str]) -> list[int]:
        """Words lie between spaces, and a damaged one is unknown."""
        ids = []
        for between, group in groupby(tokens, lambda token: token in (" ", "[SOS]")):
            word = list(group)
            ids += [0 if between else self.words.get("".join(word), self.words["[UNK]"])] * len(word)
        return ids
