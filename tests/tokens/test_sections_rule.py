"""`sections` equals its authors' rule, written as plain loops, on seeded long texts."""

import random
from itertools import groupby
from statistics import fmean

import numpy as np
import pytest

import tachygraph
from tachygraph.tasks import TASKS
from tachygraph.tasks.tagging import task as tagging
from tachygraph.tasks.tagging.subwords import load_tokenizer


def network(ids, labels):
    """Return probabilities that depend on a token, its position and its window's length, so that windows disagree."""
    trend = np.random.default_rng(len(ids)).normal(size=(len(ids), labels))[np.arange(len(ids)) // 23]
    scores = np.exp(trend + np.sin(np.outer(ids, np.arange(1, labels + 1))))
    return (scores / scores.sum(axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture
def model(monkeypatch):
    with tachygraph.load("demo", task="sections", device="cpu", backend="onnxruntime", threads=1) as loaded:

        def run(rows, outputs, job):
            each = np.split(rows.inputs["input_ids"], rows.lengths.cumsum()[:-1])
            return {"probabilities": np.concatenate([network(ids, len(loaded.bundle.manifest.labels)) for ids in each])}

        monkeypatch.setattr(loaded._batcher, "run", run)
        yield loaded


def texts():
    """Return lists of words. Some words have no subword, and some are longer than two windows."""
    chance, known = random.Random(0), " ".join(TASKS["sections"].examples).split()
    odd = ["qzxj" * 30, "qzxj" * 400, "\u200b"]
    weights = [1] * len(known) + [1, 0.3, 3]
    found = [chance.choices(known + odd, weights, k=size) for size in (900, 3, 250, 0, 1500, 40, 400)]
    return [*found, [odd[2], odd[1]], [odd[2]]]


def plain(bundle, words, min_span):
    labels, settings, tokenizer = bundle.manifest.labels, bundle.manifest.settings, load_tokenizer(bundle)
    encoded = [tokenizer.encode([word], is_pretokenized=True, add_special_tokens=False).ids for word in words]
    subwords = [(word, piece) for word, own in enumerate(encoded) for piece in own]
    if not subwords:
        return []
    votes = {}
    for start in range(0, len(subwords), 382):
        window = subwords[start : start + 510]
        rows = network([*settings["prefix"], *(piece for _, piece in window), *settings["suffix"]], len(labels))
        for (word, _), row in zip(window, rows[1:-1], strict=True):
            votes[word] = votes.get(word, 0) + row.astype(float)
        if start + 510 >= len(subwords):
            break
    tagged, vote = [], votes[min(votes)]
    for index, word in enumerate(words):
        vote = votes.get(index, vote)
        tagged.append((labels[vote.argmax()][2:], word, vote.max() / vote.sum()))
    spans = []
    for label, group in groupby(tagged, lambda each: each[0]):
        own = list(group)
        if spans and (len(own) < min_span or spans[-1][0][0] == label):
            spans[-1] += own
        else:
            spans.append(own)
    return [
        (own[0][0], " ".join(w for _, w, _ in own), pytest.approx(fmean(s for *_, s in own), 1e-5)) for own in spans
    ]


@pytest.mark.parametrize("options", [{}, {"min_span": 0}, {"min_span": 2}])
def test_long_texts_follow_the_rule(model, options):
    expected = [plain(model.bundle, words, options.get("min_span", 5)) for words in texts()]
    assert sum(map(len, expected)) > 30
    results = model.pipe(map(" ".join, texts()), **options)
    assert [[span[2:] for span in result.sections] for result in results] == expected


@pytest.mark.parametrize("slab", [1, 3000, 1 << 17])
def test_neighbours_and_slabs_change_no_bit(model, monkeypatch, slab):
    alone = [model(words, min_span=0) for words in texts()]
    monkeypatch.setattr(tagging, "_SLAB_TOKENS", slab)
    assert list(model.pipe(texts(), min_span=0)) == alone


def test_a_negative_min_span_is_refused(model):
    with pytest.raises(tachygraph.UsageError, match="min_span"):
        model("in nomine", min_span=-1)
