"""The token classifiers as their model cards and authors run them, with windows added for long texts."""

from collections.abc import Iterator, Sequence

import torch

from tachygraph.tasks.tagging import Span
from tachygraph_bench.peers.classifiers import network, original, torch_logits
from tachygraph_bench.plugin import LoadedPeer, Setup
from tachygraph_bench.references.entities import EntitiesReference, TaggedToken, Token, merge, open_spans
from tachygraph_bench.references.sections import SectionsReference, find_words

_AUTHORS_BATCH = 64


def card(setup: Setup) -> LoadedPeer:
    """Load the model card's code, which runs one window at a time in FP32."""
    reference = original(setup)
    alone = network(torch_logits(reference))
    if setup.task == "entities":
        return LoadedPeer(lambda texts: _entities(reference, texts, 1), alone)
    return LoadedPeer(lambda texts: (_sections(reference, text) for text in texts), alone)


def corpus_loop(setup: Setup) -> LoadedPeer:
    """Load the loop of Grammateus's corpus run, which pads batches of 64 windows in the corpus's order."""
    reference = original(setup, setup.precision)
    return LoadedPeer(lambda texts: _entities(reference, texts, _AUTHORS_BATCH), network(torch_logits(reference)))


def _entities(reference: EntitiesReference, texts: Sequence[str], batch: int) -> Iterator[tuple[Span, ...]]:
    windows = [(index, window) for index, text in enumerate(texts) for window in reference.windows(text)]
    found: list[list[Span]] = [[] for _ in texts]
    for first in range(0, len(windows), batch):
        owners, tokens = zip(*windows[first : first + batch], strict=True)
        for owner, tagged in zip(owners, _tag(reference, tokens), strict=True):
            found[owner] += open_spans(texts[owner], tagged)
    return map(merge, found)


def _tag(reference: EntitiesReference, windows: Sequence[list[Token]]) -> Iterator[list[TaggedToken]]:
    rows = [[*reference.prefix, *(token.id for token in window), *reference.suffix] for window in windows]
    longest = max(map(len, rows))
    ids = torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=reference.device)
    mask = torch.tensor([[1] * len(row) + [0] * (longest - len(row)) for row in rows], device=reference.device)
    best = reference.model(input_ids=ids, attention_mask=mask).logits[:, len(reference.prefix) :].softmax(-1).max(-1)
    for window, labels, scores in zip(windows, best.indices.tolist(), best.values.tolist(), strict=True):
        own = zip(window, labels, scores, strict=False)
        yield [
            TaggedToken(t.start, t.end, reference.labels[label], score) for t, label, score in own if t.end > t.start
        ]


def _sections(reference: SectionsReference, given: str) -> tuple[Span, ...]:
    text, words = find_words(given)
    logits = reference.word_logits([text[start:end] for start, end in words])
    return reference.decode(text, words, reference.votes(logits))
