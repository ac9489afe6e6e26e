"""What the benchmarks of the two token classifiers share."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from tokenizers import Encoding

from tachygraph import Model, probes
from tachygraph.bundle import Bundle
from tachygraph.tasks.base import Text
from tachygraph.tasks.subwords import load_tokenizer
from tachygraph_bench.plugin import Check, Peer, Plugin, Run, Setup, common_peers, peer
from tachygraph_bench.spans import check_spans
from tachygraph_kernels.rows import LENGTH, Rows

SHORT_TOKENS = 128
_SOURCE_CHARACTERS = 2_000_000
_FIRST_ID = 5
"""Past the special tokens: RoBERTa does not count positions over its padding id."""

_tokenizer = lru_cache(maxsize=1)(lambda path: load_tokenizer(Bundle.open(path)))

PEERS = (
    *common_peers("classifiers", needs=("optimum",)),
    Peer("compiled", peer("graphs", "compiled"), devices=("cuda",), only="network"),
    Peer("floor", peer("graphs", "floor"), "other", ("cuda",), only="network"),
    Peer("optimum", peer("classifiers", "optimum"), devices=("cpu",), needs=("optimum",)),
    Peer("card", peer("authors", "card"), "authors", precision="fp32"),
)


class ClassifierPlugin(Plugin):
    unit = "tokens"
    short = f"one {SHORT_TOKENS}-token text"
    words: ClassVar[bool]

    def reference(self, setup: Setup) -> Run:
        from tachygraph_bench.peers.classifiers import original

        reference = original(setup)
        return lambda texts: map(reference, texts)

    def ours(self, setup: Setup, model: Model) -> Run:
        """The spans are read, since the peers build theirs too."""
        run, spans = super().ours(setup, model), attrgetter(setup.task)
        return lambda texts: map(spans, run(texts))

    def check(self, expected: Any, actual: Any, precision: str) -> Check:
        return check_spans(expected, actual, precision)

    def count(self, setup: Setup, texts: Sequence[str]) -> int:
        """The texts' own tokens: neither special tokens, padding nor the windows' overlap."""
        return sum(map(len, self._encode(setup.bundle, texts)))

    def shorts(self, setup: Setup, texts: Sequence[str]) -> list[Text]:
        longest = Bundle.open(setup.bundle).manifest.signature.max_length
        return self.pieces(setup, texts, min(SHORT_TOKENS, longest)) or list(texts)

    def pieces(self, setup: Setup, texts: Sequence[str], length: int) -> list[Text]:
        """Cut at spaces, and kept if they have `length` tokens with the special ones, or up to a sixteenth fewer."""
        settings = Bundle.open(setup.bundle).manifest.settings
        own = max(1, length - len(settings["prefix"]) - len(settings["suffix"]))
        words = unicodedata.normalize("NFC", " ".join(texts)[:_SOURCE_CHARACTERS]).split(" ")
        words = [word for word in words if word.strip()]
        distinct = list(dict.fromkeys(words))
        counts = map(len, self._encode(setup.bundle, [f" {word}" for word in distinct]))
        cut = list(_cut(words, dict(zip(distinct, counts, strict=True)), own))
        sizes = map(len, self._encode(setup.bundle, cut))
        return [piece for piece, size in zip(cut, sizes, strict=True) if own - length // 16 <= size <= own]

    def rows(
        self, setup: Setup, batch: int, length: int, chance: np.random.Generator
    ) -> tuple[Rows, tuple[str, ...]] | None:
        if length > Bundle.open(setup.bundle).manifest.signature.max_length:
            return None
        seen = np.concatenate([probe.rows.inputs["input_ids"] for probe in probes.load(Bundle.open(setup.bundle))])
        ids = chance.integers(_FIRST_ID, seen.max(), batch * length, np.int32)
        return Rows({"input_ids": ids}, {LENGTH: np.full(batch, length)}), ("logits",)

    def _encode(self, bundle: Path, texts: Sequence[str]) -> list[Encoding]:
        normal = [unicodedata.normalize("NFC", text) for text in texts]
        inputs = [text.split() for text in normal] if self.words else normal
        return _tokenizer(bundle).encode_batch_fast(inputs, self.words, False)


def _cut(words: list[str], counts: dict[str, int], tokens: int) -> Iterator[str]:
    first, size = 0, 0
    for index, word in enumerate(words):
        if size + counts[word] > tokens and index > first:
            yield " ".join(words[first:index])
            first, size = index, 0
        size += counts[word]
