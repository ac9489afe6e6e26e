"""The benchmark of `embed`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tachygraph.parity import Parity, compare
from tachygraph.task import Text
from tachygraph.tasks.embed import Embeddings
from tachygraph.tasks.embed.chunks import READS
from tachygraph_bench.corpus import characters
from tachygraph_bench.plugin import Check, GridBatch, Plugin, Predict, Setup, SystemSpec, common_peers
from tachygraph_bench.standins.texts import latin
from tachygraph_kernels.rows import LENGTH, Array, Port, Rows

_SHORT = range(80, 121)
_WORD = 5
"""The length of an average word with its space, in characters."""


class EmbedPlugin(Plugin):
    task = "embed"
    latency_input = "one sentence of about 100 characters"
    corpus_file = "mhg/sentences.txt"
    logits = None  # The probes are chunks with an LSTM state, which flair can't take as input.
    quantisable = False
    cli_characters = 300_000  # The vectors of this much text take a gigabyte.
    peers = (
        *common_peers("embed"),
        SystemSpec("flair", "embed:sorted_flair", precision="fp32", needs=("flair",)),
        SystemSpec("authors", "embed:authors", "authors", precision="fp32", needs=("flair",)),
    )

    def corpus(self, seed: int) -> list[Text]:
        return [f"{sentence}." for text in latin(2500, seed) for sentence in text.rstrip(".").split(". ")]

    def latency_texts(self, setup: Setup, texts: Sequence[Any]) -> list[Text]:
        return [text for text in texts if characters(text) in _SHORT] or list(texts)

    def detach(self, answer: Embeddings | Array) -> Embeddings | Array:
        """Copy the vectors, which are views of large blocks that the backend reuses."""
        return replace(answer, vectors=answer.vectors.copy()) if isinstance(answer, Embeddings) else answer.copy()

    def cli_arguments(self, scratch: Path) -> list[str]:
        return ["-o", str(scratch / "vectors.npy")]

    def grid_rows(self, setup: Setup, batch: int, length: int, rng: np.random.Generator) -> GridBatch | None:
        manifest = setup.manifest
        if length > manifest.signature.max_length:
            return None
        known = [list(direction["characters"].values()) for direction in manifest.settings["directions"]]
        steps = np.arange(length - 1, -1, -_WORD)
        positions = np.tile(steps[:, None], (batch, len(known)))
        inputs = {
            "input_ids": np.stack([rng.choice(ids, batch * length) for ids in known], 1),
            "state": np.zeros((batch, manifest.signature.inputs["state"].width or 0), np.float32),
            "positions": positions,
            "targets": np.zeros_like(positions),
        }
        return Rows(inputs, {LENGTH: np.full(batch, length), READS: np.full(batch, len(steps))}), ("vectors",)

    def reference(self, setup: Setup) -> Predict:
        from tachygraph_bench.references.embed import EmbedReference

        reference = EmbedReference(setup.sources, device=setup.device)
        return lambda texts: map(reference, texts)

    def check(self, expected: Array, actual: Any, precision: str) -> Check:
        parity = _compare([(expected, actual)], precision)
        return Check(0, 0, int(not parity.passed), parity.max_error) if parity else Check(0, 0, 1)

    def error(self, pairs: Sequence[tuple[Any, Any]]) -> float | None:
        parity = _compare(pairs, "fp32")
        return parity.relative_error if parity else None


def _compare(pairs: Sequence[tuple[Array, Any]], precision: str) -> Parity | None:
    """Compare pairs of expected and actual vectors. Return None if the shapes of any pair differ."""
    arrays = [(expected, actual.vectors if isinstance(actual, Embeddings) else actual) for expected, actual in pairs]
    if any(expected.shape != actual.shape for expected, actual in arrays):
        return None
    return compare({"vectors": Port()}, [({"vectors": a}, {"vectors": b}) for a, b in arrays], precision)


PLUGIN = EmbedPlugin()
