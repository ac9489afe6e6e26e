"""Text to character ids, with other spellings for the characters that the vocabulary lacks.

A run of ids is kept as a string, one code point an id. Slicing, hashing and ordering hypotheses then cost very little.
"""

import re
import unicodedata
from collections.abc import Container, Mapping
from functools import lru_cache

import numpy as np

from tachygraph_kernels.rows import Array

MASK, GAP, START, UNKNOWN = "[-]", "[#]", "[SOS]", "[UNK]"
_FILLABLE = ("Ll", "Lu", "Lo", "Mn", "Po", "Sm")
# Each character, then what may stand for it, best first. A stand-in that is missing too is folded in its turn.
_VARIANTS = """
    ѹ оу | ᲈ оу | ꙋ у | ѫ у | ѭ ю | ꙑ ы ъі | ы ꙑ | ѿ от | ѡ о | ꙍ ѡ | ѻ о | ѽ ѡ | ꙩ о | ꙫ о | ꙭ о | ꙮ о | ꚙ о | ꚛ о
    ᲂ о | ꙗ я | я ꙗ ѧ | ѧ я | ꙙ ѧ | ѩ ѧ | ꙝ ѩ | ѥ е | є е | э е | ѣ е | ꙓ ѣ | ᲇ ѣ | ᲆ ъ | ꙕ ю | ꙇ і | ӏ і | і и | ѵ и
    ꙅ ѕ | ꙃ ѕ | ѕ з | ꙁ з | ѯ кс | ѱ пс | ѳ ф | ґ г | ᲀ в | ᲁ д | ᲃ с | ᲄ т | ᲅ т | ꙡ ц
    a а | c с | e е | i і | ı і | k к | m м | o о | p р | s ѕ | x х | y у | B В | H Н | T Т
    α а | ε е | ι і | κ к | ο о | ρ р | τ т | χ х | ω ѡ | θ ѳ | ξ ѯ | ψ ѱ | φ ф | ς с | ϲ с | Β В | Η Н | Μ М
    . · | ∙ · | ⋅ · | • · | ⸱ · | ⁖ : | ⁘ : | ⁙ : | ⁚ : | ⁝ : | ⁞ : | ⋮ : | ∶ : | † + | ☩ + | ✝ + | ✠ + | × +
    ‐ - | – - | — - | \u0487 \u0483 | \ua66f \u0483 | \u0304 \u0483 | \u0305 \u0483 | \u0303 \u0483
"""
_STAND_INS = {first: rest for first, *rest in map(str.split, _VARIANTS.strip().replace("\n", "|").split("|"))}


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


def fold(character: str, known: Container[str], tried: str = "") -> str | None:
    """Return a spelling in known characters, or None. Unknown accents and invisible characters are dropped."""
    if character in known:
        return character
    if character in tried:
        return None
    for spelling in _spellings(character):
        parts = [fold(each, known, tried + character) for each in spelling]
        if None not in parts:
            return "".join(filter(None, parts))
    return "" if unicodedata.category(character) in ("Mn", "Me", "Cf") else None


def _spellings(character: str) -> list[str]:
    # A capital's own lookalike comes after its lower case, which is what the model was trained on.
    spellings = [character.lower(), *_STAND_INS.get(character, ()), unicodedata.normalize("NFD", character)]
    # Ligatures and superscripts are folded. A sign such as … or ¨ would turn into something else.
    if character.isalnum():
        spellings.append(unicodedata.normalize("NFKD", character).replace(" ", ""))
    return spellings
