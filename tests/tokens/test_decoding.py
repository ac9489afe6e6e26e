"""Seeded properties of windows, merging and smoothing, against the rules written as plain loops."""

from itertools import groupby, pairwise

import numpy as np
import pytest

from tachygraph.tasks.entities import task as entities
from tachygraph.tasks.sections import task as sections
from tachygraph_kernels.rows import offsets_of


@pytest.mark.parametrize(
    ("tokens", "starts"),
    [(0, []), (1, [0]), (509, [0]), (510, [0]), (511, [0, 1]), (956, [0, 446]), (957, [0, 446, 447])],
)
def test_entity_windows(tokens, starts):
    found, sizes = entities.windows(np.array([0, 7, 7 + tokens]), 510)
    assert found.tolist() == [0, *(7 + start for start in starts)]
    assert sizes.tolist() == [7, *[min(tokens, 510)] * len(starts)]


def test_merging_keeps_the_longest_of_a_kind():
    chance = np.random.default_rng(0)
    for _ in range(500):
        starts = chance.integers(0, 40, chance.integers(1, 15))
        ends, kinds = starts + chance.integers(1, 8, len(starts)), chance.integers(0, 3, len(starts))
        spans, kept = list(zip(starts.tolist(), ends.tolist(), kinds.tolist(), strict=True)), []
        for start, end, kind in sorted(spans, key=lambda span: (span[0] - span[1], *span)):
            if not any(kind == k and start < e and s < end for s, e, k in kept):
                kept.append((start, end, kind))
        assert entities.merge(starts, ends, kinds).tolist() == [spans.index(span) for span in sorted(kept)]


@pytest.mark.parametrize("longest_word", [3, 60, 510])
def test_every_word_votes_once_in_a_window_that_holds_it(longest_word):
    chance = np.random.default_rng(longest_word)
    for _ in range(50):
        texts = offsets_of(chance.integers(0, 3000 // longest_word, 4))
        places = offsets_of(chance.integers(1, longest_word + 1, texts[-1]))
        windows = sections.windows(places, texts, 510).tolist()
        assert [word for *_, voting, voted in windows for word in range(voting, voted)] == list(range(texts[-1]))
        for first, end, voting, voted in windows:
            assert first <= voting <= voted <= end
            assert places[end] - places[first] <= 510
            assert not any(first < edge < end for edge in texts)
            for word in range(voting, voted if longest_word < 128 else voting):
                margins = {
                    (a, b): min(places[word] - places[a], places[b] - places[word + 1])
                    for a, b, *_ in windows
                    if a <= word < b
                }
                assert margins[first, end] == max(margins.values())
        for (_, end, *_), (first, *_) in pairwise(windows):
            assert end in texts or 128 - longest_word < places[end] - places[first] <= 128 or longest_word > 128


def test_short_spans_join_the_span_before():
    chance = np.random.default_rng(0)
    for _ in range(300):
        texts = [np.repeat(chance.integers(0, 3, 6), chance.integers(1, 8, 6)) for _ in range(2)]
        expected = []
        for text in texts:
            spans = []
            for kind, words in groupby(text):
                count = len(list(words))
                if spans and (count < 5 or spans[-1][0] == kind):
                    spans[-1][1] += count
                else:
                    spans.append([kind, count])
            expected += spans
        kinds = np.concatenate(texts)
        firsts, lengths = sections.smooth(kinds, np.isin(np.arange(len(kinds)), [0, len(texts[0])]))
        assert np.stack([kinds[firsts], lengths], 1).tolist() == expected
