"""Export token classifiers in the forms in which people save them."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

import tachygraph
from tachygraph import ExportError, probes
from tachygraph.bundle import Bundle
from tachygraph.tasks.tagging.subwords import load_tokenizer
from tachygraph_bench.standins.texts import latin
from tachygraph_export import checks
from tachygraph_export.checkpoint import fetch
from tachygraph_export.pipeline import export
from tachygraph_export.tokens import tokenizer, traced
from tachygraph_kernels.rows import LENGTH, Rows

SPELT = "<s> ego <pad> dux </s> <mask> <unk>a<s>"


def edit(path, **fields):
    path.write_text(json.dumps({k: v for k, v in (json.loads(path.read_text()) | fields).items() if v is not None}))


def run(folder, **options):
    return export([folder], folder.parent / "bundle", tensorrt=False, **options)


def assert_equals_torch(bundle, folder, lengths=(3, 40, 17, 200)):
    """Compare the bundle with torch on one batch of rows that are not among its probes."""
    original = transformers.AutoModelForTokenClassification.from_pretrained(folder).eval()
    rows = [np.random.default_rng(length).integers(5, 300, length) for length in lengths]
    with torch.no_grad():
        expected = np.concatenate([original(input_ids=torch.tensor(row)[None]).logits[0] for row in rows])
    with tachygraph.load(bundle.path, device="cpu", precision="fp32") as model:
        actual = model.forward(Rows({"input_ids": np.concatenate(rows)}, {LENGTH: np.array(lengths)}), ("logits",))
    np.testing.assert_allclose(actual["logits"], expected, atol=1e-4)


def replace_model(folder, kind, **fields):
    old = json.loads((folder / "config.json").read_text())
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=old["vocab_size"], id2label=old["id2label"], pad_token_id=1, initializer_range=0.2, **fields
    )
    torch.manual_seed(0)
    transformers.AutoModelForTokenClassification.from_config(config).save_pretrained(folder)


SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}


@pytest.mark.parametrize("task", ["sections", "entities"])
def test_the_labels_tell_the_task(tiny_bundle, task):
    manifest = tachygraph.bundle.Bundle.open(tiny_bundle(task)).manifest
    assert (manifest.task, manifest.lean, manifest.signature.max_length) == (task, True, 512)
    assert manifest.settings == {"prefix": [0], "suffix": [2]}
    assert manifest.parity["fp32"]["results"] > 0 == manifest.parity["fp32"]["results_changed"]


def test_a_byte_level_tokenizer_for_sections_sees_the_start_of_each_word(checkpoint):
    bundle = run(checkpoint("entities"), task="sections")
    words = load_tokenizer(bundle).encode(["a", "b"], is_pretokenized=True)
    assert bundle.manifest.task == "sections"
    assert "".join(words.tokens[1:-1]) == "ĠaĠb"


@pytest.mark.parametrize("kind", ["xlm-roberta", "camembert"])
def test_relatives_of_roberta_with_few_positions(checkpoint, kind):
    folder = checkpoint("sections")
    replace_model(folder, kind, max_position_embeddings=66, **SMALL)
    bundle = run(folder)
    assert (bundle.manifest.lean, bundle.manifest.signature.max_length) == (True, 64)
    assert_equals_torch(bundle, folder, (64, 5))


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("distilbert", {"dim": 32, "n_layers": 1, "n_heads": 2, "hidden_dim": 64}),
        ("electra", SMALL | {"embedding_size": 16}),
        ("bert", SMALL | {"hidden_act": "relu"}),
        ("bert", SMALL | {"position_embedding_type": "relative_key"}),
    ],
)
def test_other_networks_are_traced(checkpoint, kind, fields):
    pytest.importorskip("optimum.exporters.onnx")
    folder = checkpoint()
    replace_model(folder, kind, **fields)
    bundle = run(folder)
    assert not bundle.manifest.lean
    assert list(bundle.manifest.signature.inputs) == ["input_ids", "attention_mask"]
    assert list(bundle.manifest.signature.outputs) == ["logits", "probabilities"]
    assert_equals_torch(bundle, folder)


@pytest.mark.parametrize(
    ("version", "message"),
    [("4.57.6", r"with the extra \[export\]"), ("5.2.0", r'needs transformers 4, and 5\.2\.0 is .*"transformers<5"')],
)
def test_the_reason_why_optimum_cannot_be_imported(checkpoint, monkeypatch, version, message):
    folder = checkpoint()
    replace_model(folder, "electra", **SMALL)
    monkeypatch.setattr(traced.transformers, "__version__", version)
    monkeypatch.setitem(sys.modules, "optimum.exporters.onnx", None)
    with pytest.raises(ExportError, match=message):
        run(folder)


def test_half_precision_weights_in_a_pickle_with_an_unused_pooler(checkpoint, caplog, monkeypatch):
    monkeypatch.setattr(transformers.logging.get_logger("transformers"), "propagate", True)
    folder, verbosity = checkpoint(), transformers.logging.get_verbosity()
    state = {name: values.half() for name, values in load_file(folder / "model.safetensors").items()}
    state["roberta.pooler.dense.bias"] = torch.zeros(64)
    (folder / "model.safetensors").unlink()
    torch.save(state, folder / "pytorch_model.bin")
    edit(folder / "config.json", dtype="float16")
    assert run(folder).manifest.parity["fp32"]["max_error"] < 1e-4
    assert "pooler" not in caplog.text and transformers.logging.get_verbosity() == verbosity


def test_a_folder_with_only_a_sentencepiece_file(checkpoint):
    sentencepiece = pytest.importorskip("sentencepiece")
    folder = checkpoint("sections")
    for name in ("tokenizer.json", "special_tokens_map.json"):
        (folder / name).unlink()
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 512}')
    texts = latin(20)
    with (folder / "sentencepiece.bpe.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts), model_writer=file, vocab_size=150, minloglevel=2, num_threads=1
        )
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.bpe.model"))
    bundle = run(folder)
    ours = load_tokenizer(bundle)
    assert bundle.manifest.settings == {"prefix": [0], "suffix": [2]}
    expected = [each + 1 if each else 3 for each in pieces.encode(texts[0])]  # XLM-R shifts the ids by one.
    assert ours.encode(texts[0], add_special_tokens=False).ids == expected


@pytest.mark.parametrize(
    "fields",
    [
        {"tokenizer_class": None},
        {"tokenizer_class": "TokenizersBackend", "backend": "tokenizers", "extra_special_tokens": ["<mask>"]},
        {"extra_special_tokens": ["<mask>"]},
    ],
    ids=["no class", "transformers 5, generic", "transformers 5"],
)
def test_tokenizer_configs(checkpoint, fields):
    folder = checkpoint("sections")
    expected = Tokenizer.from_file(str(folder / "tokenizer.json")).encode("Ego Otto, dux").ids
    edit(folder / "tokenizer_config.json", **fields)
    exported = tokenizer.export(fetch(str(folder)), words=True, trust_remote_code=False)
    assert exported.tokenizer.encode("Ego Otto, dux").ids == expected


def test_a_stored_prefix_space_survives_a_generic_class(checkpoint):
    folder = checkpoint()
    stored = Tokenizer.from_file(str(folder / "tokenizer.json"))
    stored.pre_tokenizer.add_prefix_space = True
    stored.save(str(folder / "tokenizer.json"))
    edit(folder / "tokenizer_config.json", tokenizer_class="TokenizersBackend")
    exported = tokenizer.export(fetch(str(folder)), words=False, trust_remote_code=False)
    assert exported.tokenizer.encode("a").ids == stored.encode("a").ids


def test_the_tokenizer_check_can_fail(checkpoint, monkeypatch):
    monkeypatch.setattr(
        tokenizer, "_hide_special_pieces", lambda fields, _: fields.update(normalizer={"type": "Lowercase"})
    )
    with pytest.raises(ExportError, match="differs from transformers'"):
        run(checkpoint())


def test_stored_truncation_and_padding_are_dropped(checkpoint):
    folder = checkpoint()
    stored = Tokenizer.from_file(str(folder / "tokenizer.json"))
    stored.enable_truncation(8)
    stored.enable_padding(length=8)
    stored.save(str(folder / "tokenizer.json"))
    fields = json.loads((run(folder).path / "tokenizer.json").read_bytes())
    assert fields["truncation"] is fields["padding"] is None


@pytest.mark.parametrize("task", ["sections", "entities"])
def test_a_text_that_spells_special_tokens_gets_none(tiny_bundle, task):
    ours = load_tokenizer(Bundle.open(tiny_bundle(task)))
    special = {index for index, token in ours.get_added_tokens_decoder().items() if token.special}
    assert len(special) == 5
    assert not special & set(ours.encode(SPELT, add_special_tokens=False).ids)


def drop_head(folder):
    state = load_file(folder / "model.safetensors")
    save_file({k: v for k, v in state.items() if "classifier" not in k}, folder / "model.safetensors", {"format": "pt"})


def shrink_vocabulary(folder):
    edit(folder / "config.json", vocab_size=100)
    replace_model(folder, "bert", **SMALL)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_head, "no weights for classifier.bias"),
        (shrink_vocabulary, "and its model only 100"),
        (lambda f: edit(f / "config.json", architectures=["RobertaForSequenceClassification"]), "not a token class"),
        (lambda f: edit(f / "config.json", auto_map={"AutoModelForTokenClassification": "a.B"}), "--trust-remote"),
        (lambda f: (f / "config.json").write_text("{"), "not valid JSON"),
        (lambda f: (f / "model.safetensors").write_text("version https://git-lfs"), "can't load"),
        (lambda f: (f / "model.safetensors").unlink(), "can't load"),
        (lambda f: (f / "tokenizer.json").write_text("{"), "can't load the tokenizer"),
        (lambda f: [(f / name).unlink() for name in ("tokenizer.json", "vocab.json")], "has no tokenizer"),
    ],
)
def test_refusals(checkpoint, damage, message):
    folder = checkpoint()
    damage(folder)
    with pytest.raises(ExportError, match=message):
        run(folder)
    assert not (folder.parent / "bundle").exists()


@pytest.mark.hub
@pytest.mark.parametrize(
    ("repository", "files"),
    [
        ("FacebookAI/xlm-roberta-base", ["sentencepiece.bpe.model"]),
        ("FacebookAI/roberta-base", ["vocab.json", "merges.txt", "config.json"]),
    ],
)
def test_real_tokenizers_from_their_older_files(checkpoint, repository, files):
    from huggingface_hub import hf_hub_download

    folder = checkpoint("sections")
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        (folder / name).unlink()
    try:
        published = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
        for name in files:
            shutil.copyfile(hf_hub_download(repository, name), folder / name)
    except OSError as error:
        pytest.skip(f"can't download {repository}: {type(error).__name__}")
    ours = tokenizer.export(fetch(str(folder)), words=False, trust_remote_code=False).tokenizer
    for text in (*tokenizer.SENTENCES, *latin(5)):
        assert ours.encode(text).ids == published.encode(text).ids
    assert min(ours.encode(SPELT, add_special_tokens=False).ids) > 3


def test_a_probe_on_which_torch_itself_is_unsteady_is_reworded(checkpoint, monkeypatch):
    folder = checkpoint()
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder).eval()
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(tokenizer.SENTENCES[0]).ids
    clean = model.get_input_embeddings()(torch.tensor([ids])).detach()
    forward = type(model).forward

    def on_edge(self, input_ids, **others):
        """On the first probe's text alone, it amplifies any noise, and its own rounding is past the limit."""
        output = forward(self, input_ids=input_ids, **others)
        if input_ids.tolist() == [ids]:
            output.logits[0, 3] += 0.002 + 1000 * (self.get_input_embeddings()(input_ids) - clean).abs().max()
        return output

    monkeypatch.setattr(type(model), "forward", on_edge)
    first, *_ = probes.load(run(folder))
    assert first.rows.inputs["input_ids"].tolist() != ids
    monkeypatch.setattr(checks, "_MAX_WORDINGS", 1)
    with pytest.raises(ExportError, match="failed its parity check"):
        run(folder)
