"""The pipeline of `entities`. It tags the tokens or words of overlapping windows, and merges their spans."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tachygraph.backends.base import Limits
from tachygraph.bundle import Bundle
from tachygraph.lines import with_lf
from tachygraph.task import Estimate, Forward
from tachygraph.tasks.entities import OVERLAP, Aggregation, Entities, EntitiesOptions
from tachygraph.tasks.tagging import split_label
from tachygraph.tasks.tagging.subwords import END, ID, OPENS_WORD, START, TextTokenizer, load_tokenizer
from tachygraph.tasks.tagging.task import TaggingTask, cut_windows, run_starts, sum_rows
from tachygraph.unicode import code_points, matches
from tachygraph_kernels.rows import Array, offsets_of, runs

windows = partial(cut_windows, overlap=OVERLAP, pull_back=True)


def merge(starts: Array, ends: Array, kinds: Array) -> Array:
    """Return the indices of the spans to keep, in order. Where two of one kind overlap, the longer stays."""
    if (starts[1:] >= ends[:-1]).all():
        return np.arange(len(starts))
    extent = int(ends.max()) + 1
    keys = (starts.astype(np.int64) * extent + ends) * (kinds.max() + 1) + kinds
    order = keys.argsort(kind="stable")  # The keys are nearly sorted, so this is quick.
    order = order[np.append(True, np.diff(keys[order]) != 0)]
    overlaps = starts[order[1:]] < np.maximum.accumulate(ends[order])[:-1]
    kept = np.ones(len(starts), bool)
    contested = order[np.append(False, overlaps) | np.append(overlaps, False)]
    contested = contested[np.lexsort((starts[contested] - ends[contested], kinds[contested]))]
    current, taken = -1, bytearray()
    for index, start, end, kind in zip(
        *(a.tolist() for a in (contested, starts[contested], ends[contested], kinds[contested])), strict=True
    ):
        if kind != current:
            current, taken = kind, bytearray(extent)
        if taken.find(1, start, end) < 0:
            taken[start:end] = b"\1" * (end - start)
        else:
            kept[index] = False
    return order[kept[order]]


def _tokenize_with_lf(tokenize: TextTokenizer, texts: Sequence[str], bounds: Array) -> tuple[Array, Array]:
    """Tokenize as if every line ended in LF.

    A byte-level tokenizer would make a token of every CR, and the labels would depend on how a file was saved.
    """
    origins = zip(texts, bounds.tolist(), strict=False)
    returns = np.array([origin + end.start() for text, origin in origins for end in re.finditer("\r\n", text)], int)
    token_bounds, table = tokenize("".join(map(with_lf, texts)), bounds - returns.searchsorted(bounds))
    offsets = table[:, START : END + 1]
    offsets += (returns - np.arange(len(returns))).searchsorted(offsets)
    return token_bounds, table


def _surrounds_words(character: str) -> bool:
    """Say whether this is whitespace or punctuation. Signs that are read aloud, such as "%", are neither."""
    return character.isspace() or (unicodedata.category(character)[0] == "P" and character not in "#%&@§‰")


def _trim(codes: Array, starts: Array, ends: Array, unwanted: Callable[[str], bool]) -> Array:
    """Move the spans' edges past unwanted characters, in place. Return which spans have others; the rest stay whole."""
    (wanted,) = (~matches(codes, unwanted)).nonzero()
    firsts, lasts = wanted.searchsorted(starts), wanted.searchsorted(ends) - 1
    found = firsts <= lasts
    starts[found], ends[found] = wanted[firsts[found]], wanted[lasts[found]] + 1
    return found


def _vote(probabilities: Array, firsts: Array, counts: Array, aggregation: Aggregation) -> Array:
    """Combine the probabilities of each word's tokens."""
    if aggregation == "average":
        return sum_rows(probabilities, firsts, counts) / counts[:, None]
    if aggregation == "max":
        best = probabilities.max(axis=1)
        (winners,) = (best == np.maximum.reduceat(best, firsts).repeat(counts)).nonzero()
        firsts = winners[winners.searchsorted(firsts)]
    return probabilities[firsts]


class EntitiesTask(TaggingTask):
    def __init__(self, bundle: Bundle, limits: Limits) -> None:
        super().__init__(bundle, limits)
        tokenizer = load_tokenizer(bundle)
        self._by_token, self._by_word = TextTokenizer(tokenizer), TextTokenizer(tokenizer, with_words=True)
        sample = tokenizer.encode("a a,", add_special_tokens=False)
        self._keeps_spaces = any(start == 1 < end for start, end in sample.offsets)
        """Whether a token's offsets include the space before it, as DeBERTa's do."""
        self._keeps_punctuation = len(set(sample.word_ids)) < 3
        """Whether a word includes the punctuation beside it, as with SentencePiece."""
        prefixes, types = zip(*map(split_label, self.manifest.labels), strict=True)
        self._outside = np.array(types) == "O"
        opens, closes = (np.array([prefix in letters for prefix in prefixes]) for letters in ("BSU", "ESLU"))
        self._parts = closes[:, None] | opens | (self.kind_of_label[:, None] != self.kind_of_label)
        """Whether a new span starts between one label and the next."""

    def forget(self) -> None:
        self._by_token.cache.clear()
        self._by_word.cache.clear()

    def estimate(self, texts: Sequence[str], options: EntitiesOptions) -> Estimate:
        # Every subword could be an entity, but to assume so would rule out ordinary books.
        return self.estimate_spans(texts, sum(len(text.split()) for text in texts) // 3)

    def revise(self, estimate: Estimate, texts: Sequence[str], results: Sequence[Entities]) -> Estimate:
        return self.estimate_spans(texts, sum(len(result.entities) for result in results))

    def run(self, texts: Sequence[str], forward: Forward, options: EntitiesOptions) -> list[Entities]:
        texts = ["" if text.isspace() else text for text in texts]
        joined, bounds = "".join(texts), offsets_of(np.array([len(text) for text in texts]))
        tokenize = self._by_token if options.aggregation == "simple" else self._by_word
        token_bounds, table = _tokenize_with_lf(tokenize, texts, bounds) if "\r" in joined else tokenize(joined, bounds)
        starts, sizes = windows(token_bounds, self.width)
        found = [
            self._decode(table, starts[slab], sizes[slab], probabilities, rows, options.aggregation)
            for slab, probabilities, rows in self.classify(np.ascontiguousarray(table[:, ID]), starts, sizes, forward)
        ]
        if not found:
            return [Entities(())] * len(texts)
        columns = found[0] if len(found) == 1 else [np.concatenate(column) for column in zip(*found, strict=True)]
        if self._keeps_spaces:
            solid = _trim(code_points(joined), columns[0], columns[1], str.isspace)
            columns = [column[solid] for column in columns]
        if self._keeps_punctuation and options.aggregation != "simple":
            _trim(code_points(joined), columns[0], columns[1], _surrounds_words)
        kept = merge(*columns[:3])
        return list(map(Entities, self.spans(texts, bounds, *(column[kept] for column in columns))))

    def _decode(
        self, table: Array, starts: Array, sizes: Array, probabilities: Array, rows: Array, aggregation: Aggregation
    ) -> Sequence[Array]:
        """Return the starts, ends, kinds and scores of the spans in these windows."""
        places = runs(rows, sizes)
        tokens = table.take(places + (starts - rows).repeat(sizes), axis=0)
        (visible,) = (tokens[:, END] > tokens[:, START]).nonzero()
        window = rows.repeat(sizes)[visible]
        opens = np.ones(len(visible), bool)
        opens[1:] = window[1:] != window[:-1]
        places, begins, ends = places[visible], tokens[visible, START], tokens[visible, END]
        if aggregation == "simple" or not len(visible):
            labels = probabilities.argmax(axis=1)[places]
        else:
            words = tokens[:, OPENS_WORD].cumsum()[visible]
            firsts, counts = run_starts(opens | np.append(True, words[1:] != words[:-1]))
            probabilities = _vote(probabilities[places], firsts, counts, aggregation)
            opens, begins, ends = opens[firsts], begins[firsts], ends[firsts + counts - 1]
            places, labels = np.arange(len(firsts)), probabilities.argmax(axis=1)
        opens[1:] |= self._parts[labels[:-1], labels[1:]]
        firsts, counts = run_starts(opens)
        scores = np.add.reduceat(probabilities[places, labels], firsts, dtype=np.float64) / counts
        (inside,) = (~self._outside[labels[firsts]]).nonzero()
        firsts, counts = firsts[inside], counts[inside]
        return begins[firsts], ends[firsts + counts - 1], self.kind_of_label[labels[firsts]], scores[inside]
