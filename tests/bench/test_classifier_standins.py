import json

import pytest
from tokenizers import Tokenizer

import tachygraph
from tachygraph_bench.references.entities import EntitiesReference
from tachygraph_bench.standins import entities, sections, write_checkpoint
from tachygraph_bench.standins.texts import greek, latin


@pytest.mark.parametrize("task", ["entities", "sections"])
def test_a_seed_gives_the_same_files_and_another_seed_other_weights(task, setup_of, tmp_path):
    def files(folder):
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    first = files(setup_of(task).sources[0])
    assert files(*write_checkpoint(task, tmp_path / "same", size="tiny")) == first
    other = files(*write_checkpoint(task, tmp_path / "other", size="tiny", seed=1))
    assert other["model.safetensors"] != first["model.safetensors"]


def test_entities_are_as_frequent_as_in_real_data(setup_of):
    reference, texts = EntitiesReference(setup_of("entities").sources[0]), greek(20, 7)
    spans = [span for text in texts for span in reference(text).spans]
    tokens = sum(len(reference.tokenizer.tokenize(text)) for text in texts)
    assert len(spans) / tokens == pytest.approx(entities.SPANS_PER_TOKEN, abs=0.05)
    assert len({span.label for span in spans}) > 10


def test_sections_come_in_runs_that_survive_smoothing(tiny_bundle):
    with tachygraph.load(tiny_bundle("sections")) as model:
        spans = [span for result in model.pipe(latin(5, 7)) for span in result.sections]
    assert len(spans) > 20
    assert len({span.label for span in spans}) > 4


def test_sizes_and_tokenizer_can_be_given(setup_of, tmp_path):
    given = setup_of("sections").sources[0]
    sections.write(tmp_path, size="tiny", texts=["alia verba"], layers=1, width=48, heads=3, tokenizer=given)
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["num_hidden_layers"], config["hidden_size"], config["num_attention_heads"]) == (1, 48, 3)
    ours, theirs = (Tokenizer.from_file(str(folder / "tokenizer.json")) for folder in (tmp_path, given))
    assert ours.get_vocab() == theirs.get_vocab()
