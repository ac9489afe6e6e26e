"""Subword ids for many texts at once. Each distinct word goes through the tokenizer only once."""

import json
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from tachygraph.rows import Array, edges, runs
from tachygraph.unicode import code_points, matches, nfc

ID, START, END, OPENS_WORD = range(4)
"""The columns of a token table."""

_CACHED_CHARACTERS = 2_000_000
_BLOCK = 256
"""Pieces to a call of the tokenizer, which has a high cost per text."""
_BLOCKS_AT_ONCE = 128
_OPENING = "\ud800"
"""Marks the key of a piece that opens its text. No text can hold it."""
_ANCHOR = "a"
"""Stands for the word before a piece."""

_Encoded = tuple[Sequence[str], Array, Array]
"""Keys, the number of tokens of each, and the table of those tokens."""


def load_tokenizer(path: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # "<s>" in a text is three characters
    return tokenizer


class _Store:
    """The tokens of pieces seen so far. It only grows, so readers need no lock."""

    def __init__(self, columns: int) -> None:
        self.index: dict[str, int] = {}
        self.bounds = np.zeros(1, np.int64)
        self.table = np.empty((0, columns), np.int32)
        self.characters = 0
        self._pieces = 0
        self._lock = threading.Lock()

    def add(self, keys: Sequence[str], counts: Array, table: Array) -> None:
        with self._lock:
            first, used = self._pieces, self.bounds[self._pieces]
            self.table = _put(self.table, used, table)
            self.bounds = _put(self.bounds, first + 1, used + counts.cumsum())
            self._pieces += len(keys)
            self.index.update(zip(keys, range(first, self._pieces), strict=True))


def _put(array: Array, at: int, values: Array) -> Array:
    if at + len(values) > len(array):
        array, old = np.empty((2 * (at + len(values)), *array.shape[1:]), array.dtype), array
        array[:at] = old[:at]
    array[at : at + len(values)] = values
    return array


def _flatten(lists: Iterable[Iterable[int]]) -> Array:
    return np.fromiter(chain.from_iterable(lists), np.int32)


def _lengths(items: Sequence[Any]) -> Array:
    return np.fromiter(map(len, items), np.int64, len(items))


class _Cache:
    def __init__(self, columns: int, encode: Callable[[list[str]], _Encoded]) -> None:
        self._columns, self._encode = columns, encode
        self.clear()

    def clear(self) -> None:
        self._store = _Store(self._columns)

    def tokens(self, keys: list[str]) -> tuple[Array, Array]:
        """The number of tokens of each key, and their table."""
        store = self._store
        found = np.fromiter(map(store.index.get, keys, repeat(-1)), np.int64, len(keys))
        (absent,) = (found < 0).nonzero()
        if len(absent):
            wanted = list(map(keys.__getitem__, absent.tolist()))
            new = list(dict.fromkeys(wanted))
            for first in range(0, len(new), _BLOCK * _BLOCKS_AT_ONCE):
                store.add(*self._encode(new[first : first + _BLOCK * _BLOCKS_AT_ONCE]))
            found[absent] = np.fromiter(map(store.index.__getitem__, wanted), np.int64, len(wanted))
            store.characters += sum(map(len, new))
            if store.characters > _CACHED_CHARACTERS and store is self._store:
                self.clear()
        starts = store.bounds[found]
        counts = store.bounds[found + 1] - starts
        return counts, store.table.take(runs(starts, counts), axis=0)


def _blocks(pieces: list[str]) -> Iterator[list[str]]:
    return (pieces[first : first + _BLOCK] for first in range(0, len(pieces), _BLOCK))


def _encode(tokenizer: Tokenizer, inputs: list[Any], *, words: bool) -> list[Encoding]:
    if len(inputs) <= 4:  # waking the tokenizer's threads would take longer
        return [tokenizer.encode(each, is_pretokenized=words, add_special_tokens=False) for each in inputs]
    return tokenizer.encode_batch(inputs, is_pretokenized=words, add_special_tokens=False)


class WordTokenizer:
    """Tokenizes each word by itself, as transformers does with `is_split_into_words`."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.cache = _Cache(1, self._encode)

    def __call__(self, words: list[str]) -> tuple[Array, Array]:
        """The number of subwords of each word, and their ids."""
        counts, table = self.cache.tokens(words)
        return counts, table[:, ID]

    def _encode(self, words: list[str]) -> _Encoded:
        normal = list(map(unicodedata.normalize, repeat("NFC"), words))
        encodings = _encode(self._tokenizer, list(_blocks(normal)), words=True)
        owners = _flatten(each.word_ids for each in encodings)
        owners += np.arange(0, len(words), _BLOCK, dtype=np.int32).repeat(_lengths(encodings))
        return words, np.bincount(owners, minlength=len(words)), _flatten(each.ids for each in encodings)[:, None]


def _solid(character: str) -> bool:
    """No normaliser turns it into a space, so a space after it starts a new token."""
    return unicodedata.category(character)[0] in "LMNP" or "!" <= character <= "~"


def _steps(component: Any) -> Iterator[dict[str, Any]]:
    """The configurations in a normaliser or pre-tokenizer, with sequences flattened."""
    pending = [json.loads(component.__getstate__())] if component else []
    while pending:
        step = pending.pop()
        if step["type"] == "Sequence":
            pending += step.get("normalizers") or step.get("pretokenizers") or []
        else:
            yield step


def _separators(tokenizer: Tokenizer) -> str:
    """The characters before which this tokenizer always cuts, whatever lies farther away."""
    local = {"BertNormalizer", "NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Precompiled", "Strip", "Nmt"}
    for step in _steps(tokenizer.normalizer):
        if step["type"] not in local and step.get("pattern") != {"Regex": " {2,}"}:
            return ""
    for added in tokenizer.get_added_tokens_decoder().values():
        if not added.special and (added.rstrip or any(map(str.isspace, added.content))):
            return ""
    separators = ""
    for step in _steps(tokenizer.pre_tokenizer):
        if step["type"] in ("BertPreTokenizer", "Whitespace", "WhitespaceSplit") or step.get("use_regex"):
            separators = " \n"
        elif step["type"] == "Metaspace" and step.get("split", True):
            separators = separators or " "
        else:
            return ""
    return separators


class TextTokenizer:
    """Gives exactly the tokens of each whole text, from pieces cut where no token can cross."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._separators = _separators(tokenizer)
        self.cache = _Cache(4, self._encode)

    def __call__(self, joined: str, bounds: Array) -> tuple[Array, Array]:
        """For texts lying between `bounds` in `joined`: their bounds in a token table, and that table."""
        codes = code_points(joined)
        cuts = np.zeros(len(joined) + 1, bool)
        for separator in self._separators:
            cuts[1:-1] |= codes[1:] == ord(separator)
        (starts,) = cuts.nonzero()
        cuts[starts] = matches(codes[starts - 1], _solid)
        cuts[bounds] = True
        (starts,) = cuts.nonzero()
        places = starts.tolist()
        keys = [joined[start:end] for start, end in zip(places, places[1:], strict=False)]  # noqa: RUF007
        first_pieces = starts.searchsorted(bounds)
        for index in set(first_pieces.tolist()) - {len(keys)}:
            keys[index] = _OPENING + keys[index]
        counts, table = self.cache.tokens(keys)
        shift = starts[:-1].astype(np.int32).repeat(counts)
        table[:, START] += shift
        table[:, END] += shift
        return edges(counts)[first_pieces], table

    def _encode(self, new: list[str]) -> _Encoded:
        # Pieces from inside a text are tokenized end to end. One that opens a text, or may end in a space, goes alone.
        inner, alone = [], []
        chained = matches(code_points("".join([key[-1] for key in new])), _solid).tolist()
        for key, chains in zip(new, chained, strict=True):
            if key[0] == _OPENING:
                alone.append([key])
            elif chains:
                inner.append(key)
            else:
                alone.append([_ANCHOR, key])
        blocks = [[_ANCHOR, *block] for block in _blocks(inner)] + alone
        keys = list(chain.from_iterable(blocks))
        texts = ["".join(block).removeprefix(_OPENING) for block in blocks]
        normal = list(map(nfc, texts))
        encodings = _encode(self._tokenizer, [text for text, _ in normal], words=False)
        sizes = _lengths(encodings)
        bounds = edges(sizes)
        offsets = _flatten(chain.from_iterable(each.offsets for each in encodings)).reshape(-1, 2)
        for index, (_, origins) in enumerate(normal):
            if origins is not None:
                offsets[bounds[index] : bounds[index + 1]] = origins[offsets[bounds[index] : bounds[index + 1]]]

        # On one axis with a gap after each block, a token belongs to the piece in which it starts.
        lengths, first_keys = _lengths(keys), edges(_lengths(blocks))
        lengths[first_keys[1:] - 1] += [block[0][0] != _OPENING for block in blocks]
        piece_starts = edges(lengths)
        offsets += piece_starts[first_keys[:-1]].astype(np.int32).repeat(sizes)[:, None]
        owners = piece_starts.searchsorted(offsets[:, 0], "right") - 1
        words = _flatten(each.word_ids for each in encodings)
        table = np.ones((len(owners), 4), np.int32)
        table[:, ID] = _flatten(each.ids for each in encodings)
        table[:, START : END + 1] = offsets - piece_starts[owners, None]
        table[1:, OPENS_WORD] = (words[1:] != words[:-1]) | (owners[1:] != owners[:-1])
        return keys, np.bincount(owners, minlength=len(keys)), table
