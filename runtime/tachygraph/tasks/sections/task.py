"""The pipeline of `sections`. It runs windows of whole words, labels each word, and smooths short spans away."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tachygraph.backends.base import Limits
from tachygraph.bundle import Bundle
from tachygraph.options import Options
from tachygraph.task import Estimate, Forward, Text, as_string
from tachygraph.tasks.sections import OVERLAP, Sections
from tachygraph.tasks.tagging.subwords import WordTokenizer, load_tokenizer
from tachygraph.tasks.tagging.task import TaggingTask, run_starts, sum_rows
from tachygraph.unicode import code_points, matches
from tachygraph_kernels.rows import Array, lengths_of, offsets_of, runs

MIN_WORDS = 5


def _split(texts: Sequence[Text], strings: list[str]) -> tuple[Array, Array, Array, Array]:
    """Join the texts with spaces around each. Return the code points, each text's offset, and the words' edges."""
    codes = code_points(" ".join(["", *strings, ""]))
    bounds = offsets_of(np.array([len(text) + 1 for text in strings])) + 1
    spaces = matches(codes, str.isspace)
    changes = (spaces[1:] != spaces[:-1]).nonzero()[0] + 1
    starts, ends = changes[::2], changes[1::2]
    if not all(isinstance(text, str) for text in texts):
        places = []
        for text, origin, own in zip(texts, bounds, pairwise(starts.searchsorted(bounds)), strict=False):
            if isinstance(text, str):
                places.append((starts[slice(*own)], ends[slice(*own)]))
            else:
                given = origin + offsets_of(lengths_of(text) + 1)
                places.append((given[:-1], given[1:] - 1))
        starts, ends = map(np.concatenate, zip(*places, strict=True))
    return codes, bounds, starts, ends


def windows(places: Array, texts: Array, width: int) -> Array:
    """Return windows of whole units, as rows of (first, end, first that votes, end of those that vote).

    Unit i has the subwords from `places[i]` to `places[i + 1]`, at least one and at most `width`. Texts lie between
    the units `texts`. A unit votes in the window where it is farthest from an edge; on a tie, in the earlier.
    """
    overlap, found = min(OVERLAP, width // 2), []
    middles = places[:-1] + places[1:]
    sizes = places[texts[1:]] - places[texts[:-1]]
    for first, last, size in zip(texts[:-1].tolist(), texts[1:].tolist(), sizes.tolist(), strict=True):
        voting = first
        while size > width:
            end = places.searchsorted(places[first] + width, "right") - 1
            following = places.searchsorted(max(places[end] - overlap, places[end + 1] - width))
            handover = max(voting, middles.searchsorted(places[following] + places[end], "right"))
            found.append((first, end, voting, handover))
            first, voting, size = following, handover, places[last] - places[following]
        if size:
            found.append((first, last, voting, last))
    return np.array(found, np.int64).reshape(-1, 4)


def smooth(kinds: Array, opens_text: Array) -> tuple[Array, Array]:
    """Return the first word and length of each span, once short ones have joined the span before."""
    opens = opens_text.copy()
    opens[1:] |= kinds[1:] != kinds[:-1]
    firsts, counts = run_starts(opens)
    firsts = firsts[(counts >= MIN_WORDS) | opens_text[firsts]]
    opens = opens_text.copy()
    opens[firsts[1:]] |= kinds[firsts[1:]] != kinds[firsts[:-1]]
    return run_starts(opens)


class SectionsTask(TaggingTask):
    def __init__(self, bundle: Bundle, limits: Limits) -> None:
        super().__init__(bundle, limits)
        self._tokenize = WordTokenizer(load_tokenizer(bundle))
        self._members = (np.arange(len(self.names))[:, None] == self.kind_of_label).astype(np.float32)

    def forget(self) -> None:
        self._tokenize.cache.clear()

    def estimate(self, texts: Sequence[Text], options: Options) -> Estimate:
        words = sum(len(text.split() if isinstance(text, str) else text) for text in texts)
        return self.estimate_spans(list(map(as_string, texts)), len(texts) + words // MIN_WORDS)

    def run(self, texts: Sequence[Text], forward: Forward, options: Options) -> list[Sections]:
        strings = list(map(as_string, texts))
        codes, bounds, starts, ends = _split(texts, strings)
        cuts = np.concatenate(([0], ends))
        counts, ids = self._tokenize(codes[: cuts[-1]], cuts)
        if not len(ids):
            return [Sections(())] * len(texts)
        text_words = starts.searchsorted(bounds)
        voters = np.flatnonzero(counts)
        text_voters = voters.searchsorted(text_words)
        votes = self._vote(ids, counts[voters], text_voters, forward)
        sizes = text_words[1:] - text_words[:-1]
        if len(voters) < len(starts):
            # A word with no subword follows the word before it, or at a text's start the one after.
            sizes = sizes * (text_voters[1:] > text_voters[:-1])
            kept = runs(text_words[:-1], sizes)
            nearest = np.maximum(voters.searchsorted(kept, "right") - 1, text_voters[:-1].repeat(sizes))
            votes, counts, starts, ends = votes[nearest], counts[voters[nearest]], starts[kept], ends[kept]
            text_words = offsets_of(sizes)

        kinds = self.kind_of_label[votes.argmax(axis=1)]
        opens_text = np.zeros(len(kinds), bool)
        opens_text[text_words[:-1][sizes > 0]] = True
        firsts, lengths = smooth(kinds, opens_text)
        shares = np.einsum("ij,ij->i", votes, self._members[kinds[firsts]].repeat(lengths, axis=0)) / counts
        scores = np.minimum(np.add.reduceat(shares, firsts, dtype=np.float64) / lengths, 1)
        columns = starts[firsts], ends[firsts + lengths - 1], kinds[firsts], scores
        return list(map(Sections, self.spans(strings, bounds, *columns)))

    def _vote(self, ids: Array, counts: Array, texts: Array, forward: Forward) -> Array:
        """Return each word's summed probabilities. A word longer than a window is windowed in parts."""
        places = offsets_of(counts)
        parts = -(-counts // self.width) if counts.max() > self.width else None
        if parts is not None:
            offsets = runs(np.zeros_like(parts), parts) * self.width
            places, texts = np.append(places[:-1].repeat(parts) + offsets, len(ids)), offsets_of(parts)[texts]
        first, end, voting, voted = windows(places, texts, self.width).T
        starts = places[first]
        votes = []
        for slab, probabilities, rows in self.classify(ids, starts, places[end] - starts, forward):
            own = places[voting[slab.start] : voted[slab.stop - 1] + 1]
            shift = (rows - starts[slab]).repeat(voted[slab] - voting[slab])
            votes.append(sum_rows(probabilities, own[:-1] + shift, own[1:] - own[:-1]))
        joined = votes[0] if len(votes) == 1 else np.concatenate(votes)
        return joined if parts is None else np.add.reduceat(joined, offsets_of(parts)[:-1])
