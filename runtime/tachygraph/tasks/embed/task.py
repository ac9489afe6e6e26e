"""The pipeline of `embed`, which computes Flair's contextual string embeddings with character language models."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from tachygraph.backends.base import Limits
from tachygraph.bundle import Bundle
from tachygraph.errors import DocumentError, UsageError
from tachygraph.task import BYTES_PER_CHARACTER, Estimate, Forward, Task, Text, as_string, escaped_size
from tachygraph.tasks.embed import Embeddings, EmbedOptions, chunks
from tachygraph.tasks.embed.sentences import Direction, Sentences, at_characters, at_words
from tachygraph.tasks.embed.words import Words, count_words, split
from tachygraph_kernels import machine
from tachygraph_kernels.rows import Array, offsets_of

MAX_VECTOR_BYTES = 16 << 30
"""The vectors of one text are one array, which may have at most this size."""
_CHARACTERS_PER_WORD = 5
Score = Mapping[str, float] | None


class EmbedTask(Task):
    batch_tokens: ClassVar[Mapping[str, int]] = {"cpu": 4096, "cuda": 1 << 18}

    def __init__(self, bundle: Bundle, limits: Limits) -> None:
        super().__init__(bundle, limits)
        self.iterative = not limits.whole_sentences
        self._directions = [Direction(each) for each in self.manifest.settings["directions"]]
        self._widths = [direction.width for direction in self._directions]
        self._max_words = int(min(MAX_VECTOR_BYTES, machine.memory_limit() / 2)) // (4 * sum(self._widths))

    @property
    def group_characters(self) -> int:
        # A group's vectors are thousands of times its size. Whole sentences should stay one batch with their spaces.
        wanted = min(16 * self.limits.tokens, 1 << 17) if self.iterative else self.limits.tokens * 7 // 8
        return max(1, min(wanted, self._max_words * _CHARACTERS_PER_WORD // 8))

    def estimate(self, texts: Sequence[Text], options: EmbedOptions) -> Estimate:
        # One count for all the strings is quickest. A lone surrogate is left for the model to report, with its place.
        joined = " ".join(text for text in texts if isinstance(text, str)).encode(errors="replace").decode()
        words = count_words(joined) + sum(count_words(text) for text in texts if not isinstance(text, str))
        strings = list(map(as_string, texts))
        characters, size, values = sum(map(len, strings)), escaped_size(strings), words * sum(self._widths)
        return Estimate(
            work=(characters + words) * (1 + options.score),
            memory=3 * BYTES_PER_CHARACTER * characters + 4 * values,
            json=size + 42 * words + 128 * len(texts),
            html=size + 192 * words + 128 * len(texts),
            values=values,
        )

    def run(self, texts: Sequence[Text], forward: Forward, options: EmbedOptions) -> list[Embeddings]:
        if options.score and "bits" not in self.manifest.signature.outputs:
            raise UsageError(f"{self.manifest.source} was saved without its decoder, so it can't score")
        found = split(texts)
        if (most := np.diff(found.bounds).max()) > self._max_words:
            raise DocumentError(
                f"the text has {most:,} words, and the vectors of {self._max_words:,} are all that one result may "
                "hold in memory here. Give it in parts, such as one line a text"
            )
        words, bounds = found.words(), found.bounds.tolist()
        scores = self._score(found.texts, words, forward) if options.score else [None] * len(texts)
        if others := [index for index, text in enumerate(found.texts) if not unicodedata.is_normalized("NFC", text)]:
            texts = list(texts)
            for index in others:  # Each word is normalised by itself, so that it keeps its place in the caller's text.
                texts[index] = [unicodedata.normalize("NFC", word.text) for word in words[index]]
            found = split(texts)
        vectors = self._read(at_words(found, self._directions), "vectors", self._widths, forward)
        return [
            Embeddings(each, _share(vectors, first, last), score)
            for each, first, last, score in zip(words, bounds, bounds[1:], scores, strict=False)
        ]

    def _read(self, sentences: Sentences, output: str, widths: Sequence[int], forward: Forward) -> Array:
        if not len(sentences.lengths):
            return np.empty((0, sum(widths)), np.float32)
        return chunks.read(sentences, output, widths, forward, self.manifest.signature, self.limits)

    def _score(self, texts: Sequence[str], words: Sequence[Words], forward: Forward) -> Sequence[Score]:
        """Score each text as it is written. Spaces put around its punctuation would surprise the model most."""
        pieces = [
            unicodedata.normalize("NFC", text).split() if each else [] for text, each in zip(texts, words, strict=True)
        ]
        sentences = at_characters(split(pieces), self._directions)
        names = [direction.name for direction in self._directions]
        bits = self._read(sentences, "bits", [1] * len(names), forward)
        sums = np.add.reduceat(bits, offsets_of(sentences.reads)[:-1], dtype=np.float64)
        means = iter((sums / sentences.reads[:, None]).tolist())
        return [dict(zip(names, next(means), strict=True)) if each else {} for each in pieces]


def _share(vectors: Array, first: int, last: int) -> Array:
    """Return one text's rows.

    A view keeps its whole group's array in memory, which is worth it only where a backend lent that array.
    """
    own = vectors[first:last]
    as_view = vectors.flags.writeable and (vectors.base is not None or 2 * len(own) > len(vectors))
    return own if as_view else own.copy()
