"""Read the two vocabularies, and check that we tokenize as the repository does."""

import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from tachygraph.errors import ExportError
from tachygraph.tasks.restore.alphabet import GAP, MASK, START, UNKNOWN, Alphabet
from tachygraph_export.restore.remote import repository_errors


def as_mapping(value: Any, name: str) -> dict[str, int]:
    """Map entries to ids. `value` is such a mapping, a list of the entries, or a container that holds either."""
    if isinstance(value, Mapping) and value and all(type(index) is int and index >= 0 for index in value.values()):
        return dict(value)
    if isinstance(value, list) and value and all(isinstance(entry, str) for entry in value):
        return {entry: index for index, entry in enumerate(value)}
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple) else ()
    if inner := [part for part in parts if isinstance(part, Mapping | list)]:
        return as_mapping(max(inner, key=len), name)
    raise ExportError(f"{name} does not map entries to ids")


def find_alphabet(characters: Mapping[str, int], tokenize: Callable[[str], Any]) -> tuple[Alphabet, bool]:
    """Return an alphabet that agrees with `tokenize` on every entry and its capital, and whether it lowercases."""
    if missing := [entry for entry in (UNKNOWN, START, MASK, GAP, " ") if entry not in characters]:
        raise ExportError(f"char_vocab.json has no entry for {', '.join(map(repr, missing))}")
    letters = [entry for entry in characters if len(entry) == 1 and entry.isalpha() and entry == entry.lower()]
    if not letters:
        raise ExportError("char_vocab.json has no letters")
    letter, unknown = letters[0], characters[UNKNOWN]
    # Other whitespace, and spellings that NFC replaces, never reach the model.
    entries = [each for each in characters if each == " " or (each.strip() and unicodedata.is_normalized("NFC", each))]
    samples = [f"{letter}{MASK}{each}{letter}" for each in (*entries, *(each.upper()[0] for each in letters))]
    with repository_errors("tokenizing"):
        answers = [[int(index) for index in tokenize(sample)] for sample in samples]
    differences = []
    for lowercase in (True, False):
        alphabet = Alphabet(characters, lowercase=lowercase)
        for sample, answer in zip(samples, answers, strict=True):
            ours, answer = [*map(ord, alphabet.encode(sample)[0])], answer[answer[:1] == [characters[START]] :]
            folded = unknown in answer and sample[len(MASK) + 1 : -1] not in (UNKNOWN, *letters, *alphabet.bracketed)
            if ours != answer and not folded:
                differences.append(f"for {sample!r} it gives {answer}, and tachygraph {ours}")
                break
        else:
            return alphabet, lowercase
    raise ExportError(f"the repository's tokenize_text is not one that tachygraph knows: {differences[0]}")
