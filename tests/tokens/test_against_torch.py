"""Spans from a bundle equal those of the plain torch reference."""

import pickle
import shutil
import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from transformers import AutoModelForTokenClassification

import tachygraph
from tachygraph.lines import with_lf
from tachygraph.tasks.tagging import task as tagging
from tachygraph_bench.references.entities import EntitiesReference
from tachygraph_bench.references.sections import SectionsReference
from tachygraph_bench.spans import check_spans
from tachygraph_bench.standins.texts import greek, latin
from tachygraph_export.pipeline import export

REFERENCES = {"entities": EntitiesReference, "sections": SectionsReference}
SAMPLE = "Ὧρος ἀπέχω παρὰ σοῦ πυροῦ ἀρτάβας δύο καὶ δραχμὰς ἑκατόν· ᾧ ἐγράφη"
OXIA = SAMPLE.translate({ord("ά"): "\u1f71", ord("έ"): "\u1f73", ord("ύ"): "\u1f7b", ord("ό"): "\u1f79"})


class Pair:
    def __init__(self, task, bundle):
        self.task, self.model = task, tachygraph.load(bundle, device="cpu", threads=1)
        self.reference = REFERENCES[task](bundle.parent / "checkpoint")
        self.texts = (greek if task == "entities" else latin)(30, 1)

    def spans(self, text, **options):
        return getattr(self.model(text, **options), self.task)

    def check(self, text, spans=None, **options):
        spans = self.spans(text, **options) if spans is None else spans
        assert check_spans(self.reference(text, **options), spans).beyond_ties == 0
        assert all(span.text == text[span.start : span.end] and 0 <= span.score <= 1 for span in spans)
        return spans

    def count(self, text):
        words = self.task == "sections"
        encoded = self.reference.tokenizer(text.split() if words else text, is_split_into_words=words, verbose=False)
        return len(encoded["input_ids"]) - 2


@pytest.fixture(scope="module")
def pairs(tiny_bundle):
    return {task: Pair(task, tiny_bundle(task)) for task in REFERENCES}


@pytest.fixture(params=list(REFERENCES))
def pair(request, pairs):
    return pairs[request.param]


def test_a_corpus(pair, monkeypatch):
    monkeypatch.setattr(tagging, "_SLAB_TOKENS", 1)
    texts = [*pair.texts, "", " ".join(pair.texts[:15]), "\n"]
    found = [pair.check(t, getattr(result, pair.task)) for t, result in zip(texts, pair.model.pipe(texts), strict=True)]
    assert len({span.label for spans in found for span in spans}) > 2


@pytest.mark.parametrize("tokens", [509, 510, 511])
def test_texts_that_just_fit_and_just_do_not(pair, tokens):
    words = " ".join(pair.texts).split()
    text = " ".join(words[:100])
    for word in words[100:]:
        if (count := pair.count(f"{text} {word}")) <= tokens:
            text += f" {word}"
        if count == tokens:
            break
    assert pair.count(text) == tokens
    assert pair.check(text)


def test_entities_on_a_seam_and_at_character_0(tiny_bundle, tmp_path):
    checkpoint = shutil.copytree(tiny_bundle("entities").parent / "checkpoint", tmp_path / "checkpoint")
    model = AutoModelForTokenClassification.from_pretrained(checkpoint)
    model.classifier.bias.data[model.config.label2id["I-PERSON"]] += 8  # long entities, and many
    model.save_pretrained(checkpoint)
    pair, on_seam, at_start = Pair("entities", export([checkpoint], tmp_path / "bundle", tensorrt=False).path), 0, 0
    words = " ".join(pair.texts).split()
    for first in range(0, 70, 7):
        text = " ".join(words[first : first + 500])
        spans, (window, following, *_) = pair.check(text), pair.reference.windows(text)
        on_seam += any(span.start < edge < span.end for span in spans for edge in (window[-1].end, following[0].start))
        at_start += spans[0].start == 0
    assert on_seam
    assert at_start


@pytest.mark.parametrize("aggregation", ["first", "average", "max"])
def test_votes_by_word(pairs, aggregation):
    assert pairs["entities"].check(" ".join(pairs["entities"].texts[:10]), aggregation=aggregation)


@pytest.mark.parametrize(
    "text",
    [
        "in nomine " + "qzxj" * 700 + " et cetera " * 20,
        "𐅵 ἀρτάβας 𐆄𐆄 δύο 😀 " * 8,
        "\u200b in \u200b nomine domini \u200b nostri amen \u200b",
        "  in\tnomine\r\n\r\ndomini\xa0nostri  ",
    ],
    ids=["word longer than a window", "outside the BMP", "words with no subword", "whitespace"],
)
def test_odd_texts(pair, text):
    spans = pair.check(text)
    if pair.task == "sections":
        assert [word for span in spans for word in span.text.split()] == text.split()


@pytest.mark.parametrize("text", ["", " ", "\n\t \xa0"])
def test_empty_text(pair, text):
    assert pair.spans(text) == ()


@pytest.mark.parametrize("repeats", [3, 60])
@pytest.mark.parametrize("spelling", [unicodedata.normalize("NFD", SAMPLE), OXIA], ids=["NFD", "oxia"])
def test_greek_gives_the_same_spans_however_it_is_encoded(pair, spelling, repeats):
    assert spelling != SAMPLE
    clean, other = (pair.check(" ".join([text] * repeats)) for text in (SAMPLE, spelling))
    assert clean
    assert [(unicodedata.normalize("NFC", s.text), s.label, s.score) for s in other] == [
        (s.text, s.label, s.score) for s in clean
    ]


@pytest.mark.parametrize("repeats", [2, 40])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_line_ends_give_the_same_spans_however_they_are_saved(pair, end, repeats):
    lines = unicodedata.normalize("NFD", SAMPLE).replace("ο ", "ο\n").replace("σ", "\nσ")
    clean = ["\n" + lines, "", "\n\n".join([lines] * repeats) + "\n", "\n" + lines]
    saved = [text.replace("\n", end) for text in clean]
    saved[2] = saved[2].removesuffix("\n")  # a CR that ends one text, and an LF that begins the next
    saved[3] = "\n" + saved[3].removeprefix(end)
    for text, *results in zip(saved, pair.model.pipe(clean), pair.model.pipe(saved), strict=True):
        expected, found = (getattr(result, pair.task) for result in results)
        assert [(with_lf(s.text), s.label) for s in pair.check(text, found)] == [(s.text, s.label) for s in expected]


def test_sections_take_a_list_of_words(pairs):
    model, words = pairs["sections"].model, pairs["sections"].texts[0].split()
    listed, text, odd, empty = model.pipe([words, " ".join(words), ["", "in nomine", "domini", ""], []])
    assert [span[:4] for span in listed.sections] == [span[:4] for span in text.sections]
    assert [span.text for span in odd.sections] == [" in nomine domini "]
    assert empty.sections == ()


def test_32_threads_on_one_model(pair):
    texts = pair.texts * 3
    with ThreadPoolExecutor(32) as pool:
        found = list(pool.map(pair.spans, texts))
    for text, spans in zip(texts, found, strict=True):
        pair.check(text, spans)


def test_inputs_a_b_a_at_one_shape(pair):
    a, b = "anno domini ἔτους Ὧρος " * 5, "anno ἔτους domini Ὧρος " * 5
    assert pair.count(a) == pair.count(b)
    first, second, third = map(pair.check, (a, b, a))
    assert first == third != second


def test_results_are_frozen_and_pickle(pair):
    result = pair.model(" ".join(pair.texts[:3]))
    row, copy = result.row(), pickle.loads(pickle.dumps(result))
    assert copy == result
    assert row == {pair.task: [span._asdict() for span in getattr(result, pair.task)]} == copy.row()
    with pytest.raises(AttributeError):
        setattr(result, pair.task, ())


def test_five_million_characters_in_bounded_memory(pair, monkeypatch):
    """The network is replaced, as it would take minutes; what it is sent at once must not grow with the text."""
    labels, sent = len(pair.model.bundle.manifest.labels), []

    def network(rows, outputs, job):
        sent.append(rows.size("length"))
        return {"probabilities": np.eye(labels, dtype=np.float32)[np.arange(sent[-1]) // 50 % labels]}

    monkeypatch.setattr(pair.model._batcher, "run", network)
    text = " ".join(pair.texts)
    text = (text * (5_000_000 // len(text) + 1))[:5_000_000]
    tracemalloc.start()
    spans = pair.spans(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert spans[-1].end > len(text) - 1000
    assert max(sent) < 140_000
    assert peak < 80 * len(text)
