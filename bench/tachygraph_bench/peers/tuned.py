"""An optimised pipeline for the token classifiers' peers: batched tokenizing, sorted batches and vectorised decoding.

The network is passed in as a function, so torch, ONNX Runtime and OpenVINO share the rest.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np
import torch

from tachygraph.tasks.entities import task as entities
from tachygraph.tasks.sections import task as sections
from tachygraph.tasks.tagging import Span
from tachygraph.tasks.tagging.task import run_starts
from tachygraph.unicode import code_points, matches, nfc
from tachygraph_bench.peers.batches import batches, map_concurrently
from tachygraph_bench.plugin import Setup
from tachygraph_bench.references.classifier import Classifier, normalise, split_tag
from tachygraph_bench.references.sections import MIN_SPAN
from tachygraph_kernels.rows import Array, offsets_of, runs

Logits = Callable[[Array, Array], torch.Tensor]
"""A function that takes padded ids and their attention mask, and returns logits on the device."""
_CHUNK_CHARACTERS = 4_000_000


def _flat(lists: Iterator[Any]) -> Array:
    return np.fromiter(chain.from_iterable(lists), np.int64)


class TunedPipeline:
    def __init__(self, setup: Setup, original: Classifier, logits: Logits, streams: int) -> None:
        self._setup, self._logits, self._streams = setup, logits, streams
        self._prefix, self._suffix, self._width = original.prefix, original.suffix, original.width
        self._tokenizer = original.tokenizer.backend_tokenizer  # transformers' wrapper only adds overhead.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True
        prefixes, types = zip(*map(split_tag, original.labels), strict=True)
        self._names = sorted(set(types))
        self._kinds = np.array([self._names.index(name) for name in types])
        self._outside = np.array(types) == "O"
        self._opens, self._closes = np.isin(prefixes, list("BSU")), np.isin(prefixes, list("ESLU"))

    def __call__(self, texts: Sequence[str]) -> Iterator[list[Span]]:
        find = self._entities if self._setup.task == "entities" else self._sections
        chunks = np.cumsum([len(text) for text in texts]) // _CHUNK_CHARACTERS
        for first, last in pairwise([0, *(np.flatnonzero(np.diff(chunks)) + 1).tolist(), len(texts)]):
            own = texts[first:last]
            joined, bounds = " ".join([*own, ""]), offsets_of(np.array([len(text) + 1 for text in own]))
            starts, ends, kinds, scores = find(own, joined, bounds) or [np.empty(0, np.int64)] * 4
            firsts = starts.searchsorted(bounds)
            shift = bounds[:-1].repeat(np.diff(firsts))
            quoted = [joined[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
            labels = [self._names[kind] for kind in kinds.tolist()]
            starts, ends = starts - shift, ends - shift
            fields = zip(starts.tolist(), ends.tolist(), labels, quoted, scores.tolist(), strict=True)
            spans: list[Span] = list(map(tuple.__new__, repeat(Span), fields))
            yield from (spans[low:high] for low, high in pairwise(firsts.tolist()))

    def _on_device(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values).to(self._setup.device, non_blocking=True)

    def _probabilities(self, ids: Array, starts: Array, sizes: Array) -> torch.Tensor:
        """Return the label probabilities of all windows' tokens, except special ones, as one tensor on the device."""
        before, lengths = len(self._prefix), sizes + len(self._prefix) + len(self._suffix)

        def run(indices: Array) -> torch.Tensor:
            columns, rows = np.arange(lengths[indices[0]]), np.arange(len(indices))
            mask = (columns < lengths[indices, None]).astype(np.int64)
            padded = ids.take(starts[indices, None] - before + columns, mode="clip") * mask
            padded[:, :before] = self._prefix
            for place, special in enumerate(self._suffix, before):
                padded[rows, sizes[indices] + place] = special
            return self._logits(padded, mask).flatten(0, 1)

        cut = batches(lengths, self._setup, self._streams)
        parts, offset, origins = list(map_concurrently(run, cut, self._streams)), 0, np.empty(len(sizes), np.int64)
        for indices, part in zip(cut, parts, strict=True):
            origins[indices] = offset + np.arange(len(indices)) * lengths[indices[0]] + before
            offset += len(part)
        return torch.cat(parts)[self._on_device(runs(origins, sizes))].float().softmax(-1)

    def _entities(self, texts: Sequence[str], joined: str, bounds: Array) -> Sequence[Array] | None:
        normal = [nfc("") if text.isspace() else normalise(text) if "\r" in text else nfc(text) for text in texts]
        encodings = self._tokenizer.encode_batch([text for text, _ in normal], add_special_tokens=False)
        counts = np.array([len(each) for each in encodings])
        if not counts.any():
            return None
        token_bounds = offsets_of(counts)
        starts, sizes = entities.windows(token_bounds, self._width)
        best = self._probabilities(_flat(each.ids for each in encodings), starts, sizes).max(-1)
        # On a GPU, the network keeps running while the offsets are read.
        offsets = _flat(chain.from_iterable(each.offsets for each in encodings)).reshape(-1, 2)
        for index, (_, origins) in enumerate(normal):
            if origins is not None:
                own = slice(token_bounds[index], token_bounds[index + 1])
                offsets[own] = np.take(origins, offsets[own])
        offsets = (offsets + bounds[:-1].repeat(counts)[:, None])[runs(starts, sizes)]
        shown = np.flatnonzero(offsets[:, 1] > offsets[:, 0])
        if not len(shown):
            return None
        window = np.arange(len(sizes)).repeat(sizes)[shown]
        labels, scores = best.indices.cpu().numpy()[shown], best.values.cpu().numpy()[shown]
        kinds, opens = self._kinds[labels], self._opens[labels]
        opens[0] = True
        opens[1:] |= (window[1:] != window[:-1]) | (kinds[1:] != kinds[:-1]) | self._closes[labels[:-1]]
        firsts, lengths = run_starts(opens)
        means = np.add.reduceat(scores, firsts) / lengths
        inside = ~self._outside[labels[firsts]]
        firsts, lengths = firsts[inside], lengths[inside]
        found = offsets[shown[firsts], 0], offsets[shown[firsts + lengths - 1], 1], kinds[firsts], means[inside]
        kept = entities.merge(*found[:3])
        return [column[kept] for column in found]

    def _sections(self, texts: Sequence[str], joined: str, bounds: Array) -> Sequence[Array] | None:
        spaces = matches(code_points(" " + joined), str.isspace)
        starts, ends = np.flatnonzero(spaces[1:] != spaces[:-1]).reshape(-1, 2).T
        text_words = starts.searchsorted(bounds)
        words = [unicodedata.normalize("NFC", text).split() for text in texts]
        encodings = self._tokenizer.encode_batch(words, is_pretokenized=True, add_special_tokens=False)
        counts = np.array([len(each) for each in encodings])
        if not counts.any():
            return None
        owners = _flat(each.word_ids for each in encodings) + text_words[:-1].repeat(counts)
        firsts, sizes = sections.windows(offsets_of(counts), self._width)
        probabilities = self._probabilities(_flat(each.ids for each in encodings), firsts, sizes)
        voters = self._on_device(owners[runs(firsts, sizes)])
        votes = probabilities.new_zeros(len(starts), len(self._kinds)).index_add_(0, voters, probabilities)
        best = votes.max(-1)
        winners, shares = best.indices.cpu().numpy(), (best.values / votes.sum(-1)).cpu().numpy()

        sizes = np.diff(text_words) * (counts > 0)
        kept = runs(text_words[:-1], sizes)
        # A word with no subword votes as the one before it, or at a text's start as the one after.
        nearest = owners[np.maximum(owners.searchsorted(kept, "right") - 1, offsets_of(counts)[:-1].repeat(sizes))]
        kinds, opens_text = self._kinds[winners[nearest]], np.zeros(len(kept), bool)
        opens_text[offsets_of(sizes)[:-1][sizes > 0]] = True
        firsts, lengths = sections.smooth(kinds, opens_text, MIN_SPAN)
        scores = np.add.reduceat(shares[nearest], firsts, dtype=np.float64) / lengths
        return starts[kept[firsts]], ends[kept[firsts + lengths - 1]], kinds[firsts], scores
