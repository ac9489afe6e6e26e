"""The reference for `sections`, which decodes as the public wrapper script of the charter segmenter does."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby

import torch

from tachygraph.tasks.tagging import Span
from tachygraph_bench.references.classifier import Classifier, split_tag, top2_margin
from tachygraph_bench.spans import Decision, ExpectedSpans

OVERLAP = 128
MIN_SPAN = 5


class SectionsReference(Classifier):
    words = True

    def __call__(self, text: str | Sequence[str], min_span: int = MIN_SPAN) -> ExpectedSpans:
        text, words = find_words(text)
        logits = self.word_logits([text[start:end] for start, end in words])
        votes = self.votes(logits)
        scale = float(torch.cat(list(logits.values())).square().mean().sqrt()) if logits else 0.0
        # Changing one word can take a run past `min_span`, so it affects that many words on either side.
        decisions, reach = [], max(min_span, 1)
        for word, vote in votes.items():
            affected = words[max(word - reach, 0) : word + reach + 1]
            decisions.append(Decision(affected[0][0], affected[-1][1], top2_margin(vote)))
        return ExpectedSpans(self.decode(text, words, votes, min_span), tuple(decisions), scale)

    def word_logits(self, words: list[str]) -> dict[int, torch.Tensor]:
        """Return the logits of each word's subwords, from every window that holds them."""
        if not words:
            return {}
        normal = [unicodedata.normalize("NFC", word) for word in words]
        encoded = self.tokenizer(normal, is_split_into_words=True, add_special_tokens=False, verbose=False).encodings[0]
        ids, owners = encoded.ids, encoded.word_ids
        found: dict[int, list[torch.Tensor]] = {}
        for start in range(0, len(ids), self.width - min(OVERLAP, self.width // 2)):
            end = start + self.width
            for word, row in zip(owners[start:end], self.logits(ids[start:end]).cpu(), strict=True):
                found.setdefault(word, []).append(row)
            if end >= len(ids):
                break
        return {word: torch.stack(rows) for word, rows in found.items()}

    def votes(self, logits: dict[int, torch.Tensor]) -> dict[int, list[float]]:
        return {word: own.softmax(-1).mean(0).tolist() for word, own in logits.items()}

    def decode(
        self, text: str, words: Sequence[tuple[int, int]], votes: dict[int, list[float]], min_span: int = MIN_SPAN
    ) -> tuple[Span, ...]:
        """Turn words into sections. `votes` has each label's share of the votes of each word that has subwords."""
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
            if runs and (len(own) < min_span or label == runs[-1][0]):
                runs[-1][1].extend(own)
            else:
                runs.append((label, own))
        spans = []
        for label, own in runs:
            score = sum(max(filled[word]) for word in own) / len(own)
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
