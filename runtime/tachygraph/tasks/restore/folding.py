"""Other spellings of a character, for when the vocabulary lacks it."""

import unicodedata
from collections.abc import Container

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
    if character.isalnum():  # ligatures and superscripts; a sign such as … or ¨ would turn into something else
        spellings.append(unicodedata.normalize("NFKD", character).replace(" ", ""))
    return spellings
