import json
import os
import shutil
from textwrap import wrap

import pytest
import torch
from transformers import CanineConfig, CanineModel, CanineTokenizer
from typer.testing import CliRunner

import tachygraph
from tachygraph.bundle import Bundle
from tachygraph.cli import app
from tachygraph.errors import ExportError
from tachygraph.tasks.linebreaks.task import logit
from tachygraph_bench.standins.texts import latin
from tachygraph_export.linebreaks import native
from tachygraph_export.pipeline import export


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "checkpoint")


def edit(folder, change):
    state = torch.load(folder / "best_model.pt")
    change(state)
    torch.save(state, folder / "best_model.pt")


def run(source, **options):
    return export([source], source.parent / "bundle", tensorrt=False, **options)


def test_sizes_come_from_the_tensors(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 192, "num_attention_heads": 3, "num_hidden_layers": 1, "intermediate_size": 40}
    canine = CanineModel(CanineConfig(**sizes, num_hash_buckets=131, num_hash_functions=4, type_vocab_size=2)).eval()
    canine.char_embeddings.char_position_embeddings = torch.nn.Embedding(200, 192)
    whole = torch.nn.ModuleDict({"canine": canine, "classifier": torch.nn.Linear(192, 1)})
    old = {"canine.char_embeddings.position_ids": torch.arange(200)[None]}
    torch.save(whole.state_dict() | old, tmp_path / "renamed.pt")
    (tmp_path / "threshold.json").write_text('{"threshold": 0.25, "precision": 0.9}')

    bundle = run(tmp_path / "renamed.pt")
    assert bundle.manifest.signature.outputs["logits"].threshold == logit(0.25)
    feed = CanineTokenizer()("que eſ con↵tra la ley", max_length=128, padding="max_length", return_tensors="pt")
    expected = whole["classifier"](canine(**feed).last_hidden_state[:, 0]).sigmoid().item()
    with tachygraph.load(bundle.path, device="cpu", precision="fp32") as model:
        assert model("que eſ con\ntra la ley").breaks[0].probability == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.update({"classifier.weight": torch.zeros(1, 129)}), "lexicon"),
        (lambda state: state.update({"classifier.weight": torch.zeros(2, 128)}), "classifier.weight"),
        (lambda state: state.pop("classifier.weight"), "no tensor 'classifier.weight'"),
        (lambda state: state.pop("canine.projection.conv.bias"), "projection.conv.bias"),
        (lambda state: state.update({"extra.weight": torch.zeros(1)}), "extra.weight"),
        (lambda state: state.update({"epoch": 3}), "not a CANINE"),
    ],
)
def test_another_network_is_refused(folder, change, message):
    edit(folder, change)
    with pytest.raises(ExportError, match=message):
        run(folder)
    assert not (folder.parent / "bundle").exists()


@pytest.mark.parametrize("name", ["best_model.pt", "threshold.json"])
def test_a_missing_or_cut_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:15])
    with pytest.raises(ExportError, match=name):
        run(folder)
    (folder / name).unlink()
    with pytest.raises(ExportError, match=f"has no {name}"):
        run(folder)


@pytest.mark.parametrize("text", ["0.5", "{}", '{"threshold": "0.5"}', '{"threshold": -6.38}', '{"threshold": NaN}'])
def test_a_wrong_threshold_is_refused(folder, text):
    (folder / "threshold.json").write_text(text)
    with pytest.raises(ExportError, match="0 < P < 1"):
        run(folder)


def test_a_pickle_is_not_executed(folder):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    edit(folder, lambda state: state.update(marker=Marker()))
    with pytest.raises(ExportError, match="more than tensors"):
        run(folder)
    assert not (folder / "ran").exists()


def test_a_wrong_task_or_two_sources(folder):
    with pytest.raises(ExportError, match="for `linebreaks`, not for `entities`"):
        run(folder, task="entities")
    with pytest.raises(ExportError, match="one checkpoint"):
        export([folder, folder], folder.parent / "bundle")


def test_a_wrong_rewrite_fails_parity(folder, monkeypatch):
    upsample = native._upsample
    monkeypatch.setattr(
        native, "_upsample", lambda *given: upsample(*given[:3], (given[3][0][..., ::-1], given[3][1]), given[4])
    )
    with pytest.raises(ExportError, match="parity"):
        run(folder)


def test_int8_changes_no_decision(folder):
    texts = [wrap(text, 30) for text in latin(6, seed=0)]
    bundle = run(folder, precision="int8", calibration=texts[:3])
    with tachygraph.load(bundle.path, device="cpu") as model, tachygraph.load(bundle.path, precision="int8") as int8:
        pairs = [both for lines in texts[3:] for both in zip(int8(lines).breaks, model(lines).breaks, strict=True)]
        recheck_margin = int8.limits.recheck_margin
    assert all(ours.nonbreaking == exact.nonbreaking for ours, exact in pairs)
    errors = {
        abs(logit(ours.probability) - logit(0.0017)): abs(logit(ours.probability) - logit(exact.probability))
        for ours, exact in pairs
    }
    assert max(error for margin, error in errors.items() if margin < recheck_margin / 2) < 1e-5
    assert 1e-4 < max(errors.values()) < recheck_margin


def test_export_tells_the_share_that_int8_redoes(folder, model, tmp_path):
    """Every passage is the same, so the sample's share is that of one passage."""
    lines = wrap(" ".join(latin(4)), 30)[:32]
    (text := tmp_path / "lines.jsonl").write_text(f"{json.dumps({'text': chr(10).join(lines)})}\n" * 4)
    command = ["export", folder, "-o", tmp_path / "out", "--no-tensorrt", "--precision", "int8", "--calibrate", text]
    printed = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).stdout
    cost = Bundle.open(tmp_path / "out").manifest.parity["int8"]
    near = [abs(logit(each.probability) - logit(0.0017)) <= cost["doubt"] for each in model(lines).breaks]
    assert 0 < cost["doubtful"] / cost["decisions"] == pytest.approx(sum(near) / len(near))
    assert f"{sum(near) / len(near):.0%} are near the threshold, and redone in int16" in printed
