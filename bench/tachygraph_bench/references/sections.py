"""The reference for `sections`, which follows the charter segmenter's model card over overlapping windows."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch

from tachygraph.tasks.tagging import Span
from tachygraph_bench.references.classifier import Classifier, split_tag, top2_margin
from tachygraph_bench.spans import Decision, ExpectedSpans

OVERLAP = 128
MIN_WORDS = 5


class WordChunk(NamedTuple):
    """The token ids of a word, or of as much of a long word as fits in one window."""

    word: int
    ids: list[int]


class SectionsReference(Classifier):
    words = True

    def __call__(self, text: str | Sequence[str]) -> ExpectedSpans:
        text, words = find_words(text)
        logits = self.word_logits([text[start:end] for start, end in words])
        votes = self.votes(logits)
        scale = float(torch.cat(list(logits.values())).square().mean().sqrt()) if logits else 0.0
        # Changing one word can take a run past MIN_WORDS, so it affects that many words on either side.
        decisions = []
        for word, vote in votes.items():
            affected = words[max(word - MIN_WORDS, 0) : word + MIN_WORDS + 1]
            decisions.append(Decision(affected[0][0], affected[-1][1], top2_margin(vote)))
        return ExpectedSpans(self.decode(text, words, votes), tuple(decisions), scale)

    def word_logits(self, words: list[str]) -> dict[int, torch.Tensor]:
        """Return the logits of each word's subwords, from the window in which the word is farthest from an edge."""
        chunks = self.chunks(words)
        best: dict[int, tuple[int, torch.Tensor]] = {}
        for window in self.windows(chunks):
            logits, before = self.logits([piece for index in window for piece in chunks[index].ids]).cpu(), 0
            for index in window:
                end = before + len(chunks[index].ids)
                distance = min(before, len(logits) - end)
                if index not in best or distance > best[index][0]:
                    best[index] = distance, logits[before:end]
                before = end
        by_word = groupby(range(len(chunks)), lambda index: chunks[index].word)
        return {word: torch.cat([best[index][1] for index in own]) for word, own in by_word}

    def votes(self, logits: dict[int, torch.Tensor]) -> dict[int, list[float]]:
        return {word: own.softmax(-1).mean(0).tolist() for word, own in logits.items()}

    def chunks(self, words: list[str]) -> list[WordChunk]:
        if not words:
            return []
        normal = [unicodedata.normalize("NFC", word) for word in words]
        encoded = self.tokenizer(normal, is_split_into_words=True, add_special_tokens=False, verbose=False).encodings[0]
        chunks = []
        for word, group in groupby(zip(encoded.word_ids, encoded.ids, strict=True), lambda pair: pair[0]):
            ids = [piece for _, piece in group]
            chunks += [WordChunk(word, ids[start : start + self.width]) for start in range(0, len(ids), self.width)]
        return chunks

    def windows(self, chunks: Sequence[WordChunk]) -> list[range]:
        windows, first, end = [], 0, 0
        while end < len(chunks):
            size = sum(len(chunk.ids) for chunk in chunks[first:end])
            while end < len(chunks) and size + len(chunks[end].ids) <= self.width:
                size += len(chunks[end].ids)
                end += 1
            windows.append(range(first, end))
            if end < len(chunks):
                room = min(OVERLAP, self.width // 2, self.width - len(chunks[end].ids))
                while size > room:
                    size -= len(chunks[first].ids)
                    first += 1
        return windows

    def decode(self, text: str, words: Sequence[tuple[int, int]], votes: dict[int, list[float]]) -> tuple[Span, ...]:
        """Turn words into sections. `votes` has the mean probabilities of each word that has subwords."""
        if not votes:
            return ()
        filled, vote = [], votes[min(votes)]
        for word in range(len(words)):
            vote = votes.get(word, vote)
            filled.append(vote)
        sections = [split_tag(label)[1] for label in self.labels]
        winners = [sections[vote.index(max(vote))] for vote in filled]
        runs: list[tuple[str, list[int]]] = []
        for label, group in groupby(range(len(words)), winners.__getitem__):
            own = list(group)
            if runs and (len(own) < MIN_WORDS or label == runs[-1][0]):
                runs[-1][1].extend(own)
            else:
                runs.append((label, own))
        spans = []
        for label, own in runs:
            columns = [index for index, section in enumerate(sections) if section == label]
            score = sum(filled[word][column] for word in own for column in columns) / len(own)
            start, end = words[own[0]][0], words[own[-1]][1]
            spans.append(Span(start, end, label, text[start:end], score))
        return tuple(spans)


def find_words(text: str | Sequence[str]) -> tuple[str, list[tuple[int, int]]]:
    """Return the text as one string, joining a list of words with spaces, and the offsets of its words."""
    if isinstance(text, str):
        return text, [match.span() for match in re.finditer(r"\S+", text)]
    words, start = [], 0
    for word in text:
        words.append((start, start + len(word)))
        start += len(word) + 1
    return " ".join(text), words
