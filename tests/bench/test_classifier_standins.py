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


def test_the_share_of_tokens_in_entities_is_like_real_data(setup_of):
    reference = EntitiesReference(setup_of("entities").sources[0])
    windows = [window for text in greek(20, 7) for window in reference.windows(text)]
    labels = [label for window in windows for label in reference.logits([t.id for t in window]).argmax(-1).tolist()]
    assert sum(map(bool, labels)) / len(labels) == pytest.approx(entities.SHARE_IN_ENTITIES, abs=0.1)
    assert len(set(labels)) > 20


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
