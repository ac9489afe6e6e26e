"""The LSTM on the cpu backend, against torch."""

import numpy as np
import pytest

import tachygraph
from tachygraph_bench.references.embed import EmbedReference

TEXTS = ["ab", "vnde ſo ſprach er, d’ kvnec.", "", "e", "a b cd " * 60]


@pytest.mark.parametrize("sizes", [{}, {"layers": 2, "nout": 20}, {"hidden": 301}], ids=["plain", "two layers", "wide"])
def test_vectors_and_scores(made, sizes):
    sources, bundle = made(**sizes)
    reference, texts = EmbedReference(sources), TEXTS + [f"wort {number}" for number in range(300)]
    with tachygraph.load(bundle, backend="cpu") as model:
        results = list(model.pipe(texts, score=True))
    for text, result in zip(texts[:8], results, strict=False):
        np.testing.assert_allclose(result.vectors, reference(text), atol=1e-3)
        if text:
            assert result.bits_per_character == pytest.approx(reference.bits_per_character(text), abs=1e-3)
