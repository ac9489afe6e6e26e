"""Text to character ids.

A run of ids is kept as a string, one code point an id. Slicing, hashing and ordering hypotheses then cost very little.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from tachygraph.tasks.restore.folding import fold
from tachygraph_kernels.rows import Array

MASK, GAP, START, UNKNOWN = "[-]", "[#]", "[SOS]", "[UNK]"
_FILLABLE = ("Ll", "Lu", "Lo", "Mn", "Po", "Sm")


def to_array(ids: str) -> Array:
    return np.frombuffer(ids.encode("utf-32-le", "surrogatepass"), "<i4")


class Alphabet:
    def __init__(self, vocabulary: Mapping[str, int], *, lowercase: bool) -> None:
        self.ids = {entry: chr(index) for entry, index in vocabulary.items()}
        self.entries = {index: entry for entry, index in vocabulary.items()}
        """A table for `str.translate`, from ids back to text."""
        self.mask, self.gap, self.start, self.space = (self.ids[entry] for entry in (MASK, GAP, START, " "))
        self.fillable = np.array(
            sorted(
                index
                for index, entry in self.entries.items()
                if entry == " " or (len(entry) == 1 and unicodedata.category(entry) in _FILLABLE)
            )
        )
        self.bracketed = [entry for entry in vocabulary if re.fullmatch(r"\[[^]]+]", entry)]
        self._bracketed = re.compile(f"({'|'.join(map(re.escape, self.bracketed))})")
        self._known = {entry for entry in vocabulary if not lowercase or entry == entry.lower()}
        self._spell = lru_cache(4096)(self._spell_character)

    def encode(self, text: str) -> tuple[str, tuple[str, ...]]:
        """Return the ids, with single spaces between words and none at the ends, and the unknown characters."""
        pieces = self._bracketed.split(unicodedata.normalize("NFC", text))
        spellings = {character: self._spell(character) for character in set("".join(pieces[::2]))}
        table = {ord(character): self.ids[UNKNOWN] if ids is None else ids for character, ids in spellings.items()}
        pieces[::2] = [piece.translate(table) for piece in pieces[::2]]
        pieces[1::2] = [self.ids[piece] for piece in pieces[1::2]]
        words = filter(None, "".join(pieces).split(self.space))
        return self.space.join(words), tuple(sorted(character for character, ids in spellings.items() if ids is None))

    def decode(self, ids: str) -> str:
        return ids.translate(self.entries)

    def _spell_character(self, character: str) -> str | None:
        spelling = " " if character.isspace() else fold(character, self._known)
        return spelling and "".join(self.ids[each] for each in spelling)
