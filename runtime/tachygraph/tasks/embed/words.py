"""Splitting text into words and punctuation, many texts at once."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tachygraph.errors import DocumentError
from tachygraph.task import Text, as_string
from tachygraph.tasks.embed import Word
from tachygraph.unicode import code_points
from tachygraph_kernels.rows import Array, offsets_of

_SPACE, _SIGN, _LETTER, _MARK, _HOOK, _JOINER = range(6)
_SPECIAL = {
    "\u200b\ufeff": _SPACE,  # These have no width, but separate words.
    "’": _HOOK,  # This is the er-hook of diplomatic transcriptions, as in d’.
    "'-‐": _JOINER,
}
# Private use holds medievalists' letters (MUFI), and a code point newer than this Python is most likely a letter.
_CATEGORIES = {"L": _LETTER, "N": _LETTER, "Co": _LETTER, "Cn": _LETTER, "M": _MARK, "Cf": _MARK}


class Words(Sequence[Word]):
    """Behaves as a tuple of words, which are made only when they are read."""

    __slots__ = ("_ends", "_starts", "_text")

    def __init__(self, text: str, starts: Array, ends: Array) -> None:
        self._text, self._starts, self._ends = text, starts, ends

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Word]:
        starts, ends, text = self._starts.tolist(), self._ends.tolist(), self._text
        pieces = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        return map(Word._make, zip(starts, ends, pieces, strict=True))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(Words(self._text, self._starts[index], self._ends[index]))
        start, end = int(self._starts[index]), int(self._ends[index])
        return Word(start, end, self._text[start:end])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Words | tuple) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))


class Split(NamedTuple):
    """The words of several texts, which lie end to end with a space after each."""

    texts: list[str]
    codes: Array
    origins: Array
    """Where each text starts in `codes`."""
    starts: Array
    ends: Array
    bounds: Array
    """The index of each text's first word, followed by the number of all words."""

    def words(self) -> list[Words]:
        shift = self.origins.repeat(np.diff(self.bounds))
        starts, ends, bounds = self.starts - shift, self.ends - shift, self.bounds.tolist()
        return [Words(text, starts[a:b], ends[a:b]) for text, a, b in zip(self.texts, bounds, bounds[1:], strict=False)]


def split(texts: Sequence[Text]) -> Split:
    """Split texts into words. A list is taken as its words, and stands for them joined by spaces."""
    joined = list(map(as_string, texts))
    codes = code_points(" ".join([*joined, ""]))
    limits = offsets_of(np.array([len(text) + 1 for text in joined]))
    given = [index for index, text in enumerate(texts) if not isinstance(text, str)]
    opens, closes = _boundaries(codes) if len(given) < len(texts) else np.zeros((2, len(codes)), bool)
    if given:
        listed = np.zeros(len(texts), bool)
        listed[given] = True
        raw = ~listed.repeat(np.diff(limits))
        opens, closes = opens & raw, closes & raw
        given = [index for index in given if joined[index].strip()]
        counts = np.array([len(texts[index]) for index in given], np.int64)
        sizes = np.array([len(word) for index in given for word in texts[index]], np.int64)
        if not sizes.all():
            raise DocumentError("the list of words holds an empty string, which can't have a vector")
        places = offsets_of(sizes + 1)
        firsts = places[:-1] + (limits[given] - places[offsets_of(counts)[:-1]]).repeat(counts)
        opens[firsts] = closes[firsts + sizes] = True
    starts = np.flatnonzero(opens)
    return Split(joined, codes, limits[:-1], starts, np.flatnonzero(closes), starts.searchsorted(limits))


def split_words(text: Text) -> Words:
    return split([text]).words()[0]


def count_words(text: Text) -> int:
    """Count the vectors that the text will get."""
    if isinstance(text, str):
        return int(np.count_nonzero(_boundaries(code_points(text + " "))[0]))
    return len(text) if "".join(text).strip() else 0


def _boundaries(codes: Array) -> tuple[Array, Array]:
    """Flag the characters at which a word starts, and those before which one ends. The last must be a space."""
    kinds = _kinds(max(16, int(codes.max()).bit_length())).take(codes)
    # Marks go with the character before them, so the rules are applied to the others alone.
    based = kinds != _MARK
    based[0] = True
    based[1:] |= kinds[:-1] == _SPACE
    kinds = kinds[based]
    letter = (kinds == _LETTER) | (kinds == _MARK)
    letter[1:] |= (kinds[1:] == _HOOK) & letter[:-1]
    letter[1:-1] |= (kinds[1:-1] == _JOINER) & letter[:-2] & letter[2:]
    filled = kinds != _SPACE
    apart = ~(letter[:-1] & letter[1:])
    opens, closes = np.zeros((2, len(codes)), bool)
    opens[based] = filled & np.concatenate([[True], apart])
    closes[based] = np.concatenate([[False], filled[:-1] & apart])
    return opens, closes


@cache
def _kinds(bits: int) -> Array:
    """Return a table of the kind of every code point below 2 ** bits."""
    characters = list(map(chr, range(min(1 << bits, 0x110000))))
    categories = list(map(unicodedata.category, characters))
    known = {name: _CATEGORIES.get(name, _CATEGORIES.get(name[0], _SIGN)) for name in set(categories)}
    kinds = np.array([known[name] for name in categories], np.uint8)
    kinds[[ord(character) for character in characters if character.isspace()]] = _SPACE
    for special, kind in _SPECIAL.items():
        kinds[code_points(special)] = kind
    return kinds
