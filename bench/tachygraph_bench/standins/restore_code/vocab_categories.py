"""One token a character, or a bracketed entry of the vocabulary."""

import re


def tokenize_text(text: str, char_vocab: dict[str, int]) -> list[int]:
    entries = "|".join(re.escape(entry) for entry in char_vocab if len(entry) > 1)
    tokens = re.findall(f"{entries}|.", text, re.DOTALL)
    return [char_vocab.get(token if len(token) > 1 else token.lower(), char_vocab["[UNK]"]) for token in tokens]
