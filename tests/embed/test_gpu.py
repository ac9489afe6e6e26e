import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tachygraph
from tachygraph.batcher import Job
from tachygraph_bench.references.embed import EmbedReference
from tachygraph_bench.standins.texts import latin

pytestmark = pytest.mark.gpu


def sentences(count):
    chance = random.Random(count)
    return [text[: int(chance.lognormvariate(3.5, 0.7)) + 1] for text in latin(count)]


def error(vectors, expected):
    return np.linalg.norm(vectors - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "sizes", [{}, {"hidden": 100, "layers": 2, "nout": 20}, {"hidden": 1024}], ids=["tiny", "deep", "wide"]
)
def test_every_kernel_gives_torchs_vectors(made, sizes):
    sources, bundle = made(**sizes)
    reference, texts = EmbedReference(sources), sentences(700)
    checked = sorted(texts, key=len)[::-100]
    with torch.no_grad():
        expected = {text: reference(text) for text in checked}
        bits = reference.bits_per_character(checked[0])
    with tachygraph.load(bundle, device="cuda", backend="cuda") as model:
        results = dict(zip(texts, model.run(texts, Job(), score=True), strict=True))
        with ThreadPoolExecutor(8) as pool:
            alone = list(pool.map(model, checked * 8))
    assert max(error(results[text].vectors, expected[text]) for text in checked) < 5e-3
    assert max(error(each.vectors, expected[text]) for text, each in zip(checked * 8, alone, strict=True)) < 5e-3
    assert results[checked[0]].bits_per_character == pytest.approx(bits, rel=5e-3)


def test_kept_results_are_not_overwritten_and_state_crosses_chunks(made):
    sources, bundle = made(hidden=1024)
    texts = [" ".join(sentences(100)), *sentences(3000)]
    with tachygraph.load(bundle, device="cuda", backend="cuda", batch_tokens=16384) as model:
        kept = list(model.pipe(texts))
    reference = EmbedReference(sources, device="cuda")
    with torch.no_grad():
        assert max(error(kept[index].vectors, reference(texts[index])) for index in range(0, 3000, 300)) < 5e-3
