import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tachygraph.backends.base import Limits
from tachygraph.errors import DocumentError
from tachygraph.tasks.embed import EmbedOptions
from tachygraph.tasks.embed import task as embed
from tachygraph_bench.standins.texts import latin

TEXTS = ["Diz iſt ein ſchoͤne rede, d’ ich gelouben wil.", "a", ["er", "ſprach zuo", "ir."], "𐌰 ☃ <unk>", *latin(3)]


def run(model, texts, limits):
    """The results, and the rows of every call."""
    calls = []

    def forward(rows, names):
        calls.append(rows)
        return model.forward(rows, names)

    return embed.EmbedTask(model.bundle, limits).run(texts, forward, EmbedOptions()), calls


def test_vectors_are_torchs_alone_together_and_across_threads(model, reference):
    with ThreadPoolExecutor(4) as pool:
        for results in (model.pipe(TEXTS), pool.map(model, TEXTS)):
            for text, result in zip(TEXTS, results, strict=True):
                assert result.vectors.dtype == np.float32
                np.testing.assert_allclose(result.vectors, reference(text), atol=1e-5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("aſe .", max_size=30), min_size=1, max_size=6), st.integers(1, 3000), st.integers(0, 200))
def test_chunks_and_seats_make_no_difference(model, reference, texts, tokens, overhead):
    results, _ = run(model, texts, Limits(tokens=tokens, rows=3, overhead=overhead))
    for text, result in zip(texts, results, strict=True):
        np.testing.assert_allclose(result.vectors, reference(text), atol=1e-5)


def test_next_to_nothing_is_padded_and_only_word_ends_come_back(model):
    texts = [sentence for text in latin(10) for sentence in text.split(". ")]
    results, calls = run(model, texts, model.limits)
    needed = sum(len(word.text) + 1 for result in results for word in result.words) + len(texts)
    assert sum(rows.lengths.sum() for rows in calls) == needed
    assert sum(len(rows) * rows.lengths.max() for rows in calls) < 1.05 * needed
    assert sum(rows.size("reads") for rows in calls) < 1.5 * sum(len(result.words) for result in results)


def test_offsets_are_the_callers_and_the_model_sees_nfc(model):
    text = "  ſîne  cúonft\r\nvōn."
    decomposed = unicodedata.normalize("NFD", text)
    composed, other, listed = model.pipe([text, decomposed, decomposed.replace(".", " .").split()])
    assert [decomposed[start:end] for start, end, _ in other.words] == [word.text for word in listed.words]
    assert [(start, end) for start, end, _ in composed.words] == [(2, 6), (8, 14), (16, 19), (19, 20)]
    for result in (other, listed):
        np.testing.assert_allclose(result.vectors, composed.vectors, atol=1e-6)


@pytest.mark.parametrize("text", ["", " \n", [], ["", " "]])
def test_empty_text(model, text):
    for result in (model(text, score=True), next(model.pipe([text, "ein"], score=True))):
        assert result.vectors.shape == (0, 64)
        assert result.row() == {"words": [], "bits_per_character": {}}


def test_a_bad_text_fails_alone(model):
    good, bad = model.pipe(["ein", ["ein", ""]], return_errors=True)
    assert len(good.vectors) == 1
    assert isinstance(bad, DocumentError)


def test_scores_are_of_the_text_as_written(model, reference):
    texts = ["er ſprach, ſo.", "", "er ſprach , ſo .", "a", " er\r\nſprach, ſo.\n", ["er", "ſprach,", "ſo."]]
    scores = [result.bits_per_character for result in model.pipe(texts, score=True)]
    for index in (0, 2, 3):
        assert scores[index] == pytest.approx(reference.bits_per_character(texts[index]), abs=1e-5)
    assert scores[0] == pytest.approx(scores[4]) and scores[0] == pytest.approx(scores[5])
    assert scores[0] != pytest.approx(scores[2])
    assert model("ein").bits_per_character is None


def test_a_long_text_among_short_ones_costs_bounded_memory(model, reference):
    texts = ["ein wort", " ".join(latin(100))[:100_000], "vnde"]
    model(texts[0])
    tracemalloc.start()
    results, calls = run(model, texts, Limits(tokens=1 << 14, rows=64))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(rows.lengths.max() for rows in calls) <= model.bundle.manifest.signature.max_length
    assert peak < results[1].vectors.nbytes + 150 * len(texts[1])
    np.testing.assert_allclose(results[1].vectors, reference(texts[1]), atol=1e-4)


def test_a_kept_result_holds_only_its_own_vectors(model):
    results, _ = run(model, ["ein wort"] * 5, model.limits)
    assert all(result.vectors.base is None and result.vectors.flags.writeable for result in results)


def test_a_text_with_too_many_words_is_refused(model, monkeypatch):
    monkeypatch.setattr(embed, "MAX_VECTOR_BYTES", 3 * 64 * 4)
    assert len(run(model, ["a b c"], model.limits)[0][0].words) == 3
    with pytest.raises(DocumentError, match=r"has 4 words.*in parts"):
        run(model, ["a b c d"], model.limits)
