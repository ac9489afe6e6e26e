import json
import shutil
from functools import partial

import numpy as np
import pytest

import tachygraph
from tachygraph import BackendError, BundleError, ExportError, UsageError, probes
from tachygraph.bundle import Bundle, describe_file
from tachygraph_bench.standins import write_checkpoint
from tachygraph_bench.standins.texts import greek, latin
from tachygraph_export.pipeline import export
from tachygraph_export.quantised import int8
from tachygraph_export.quantised.matmuls import ActivationStatistics
from tachygraph_kernels.rows import LENGTH, Rows


def export_int8(task, folder, texts):
    sources = write_checkpoint(task, folder / "checkpoint", size="tiny")
    return export(
        sources, folder / "bundle", tensorrt=False, precision="int8", calibration=texts, trust_remote_code=True
    )


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return export_int8("entities", tmp_path_factory.mktemp("int8"), greek(40))


def logits(model, rows):
    lengths = np.array([len(row) for row in rows])
    return model.forward(Rows({"input_ids": np.concatenate(rows)}, {LENGTH: lengths}), ("logits",))["logits"]


def test_it_is_used_only_on_request_and_the_manifest_tells_its_cost(bundle):
    entry = bundle.manifest.parity["int8"]
    rows = list(np.random.default_rng(0).integers(5, 300, (8, 100)))
    with (
        tachygraph.load(bundle.path, device="cpu") as exact,
        tachygraph.load(bundle.path, precision="int8") as quantised,
    ):
        assert (exact.precision, quantised.precision) == ("int16", "int8")
        error = np.linalg.norm(logits(quantised, rows) - logits(exact, rows)) / np.linalg.norm(logits(exact, rows))
    assert 1e-4 < entry["relative_error"] / 2 < error < 2 * entry["relative_error"] < 0.02
    assert entry["changed"] < entry["decisions"] == entry["measured_tokens"] > entry["calibrated_tokens"]


def test_a_result_does_not_depend_on_its_neighbours(bundle):
    rows = [np.random.default_rng(length).integers(5, 300, length) for length in (7, 300, 33)]
    with tachygraph.load(bundle.path, precision="int8") as model:
        np.testing.assert_array_equal(logits(model, rows), np.concatenate([logits(model, [r]) for r in rows]))


def test_its_own_probe_check_can_fail(bundle, tmp_path):
    copy = shutil.copytree(bundle.path, tmp_path / "copy")
    size = (copy / "model.int8.weights").stat().st_size
    (copy / "model.int8.weights").write_bytes(bytes(size))
    manifest = Bundle.open(copy).manifest
    manifest.files["model.int8.weights"] = describe_file(copy / "model.int8.weights")
    manifest.write(copy)
    with pytest.raises(BackendError, match="does not match torch"):
        tachygraph.load(copy, precision="int8")


@pytest.mark.parametrize("rotate", [False, True])
def test_the_rewrites_bear_an_outlying_channel(rotate):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(200, 64)), random.normal(size=(64, 64)).astype(np.float32)
    x[:, 3] = 20 * x[:, 3] + 500
    weight[3] /= 20
    arrays = int8._arrays(weight, np.ones(64), ActivationStatistics(x.mean(0), x.std(0), abs(x).max(0)), rotate)
    moved = (x - arrays["mean"]) * arrays["gain"]
    moved = (moved.reshape(-1, 32) @ int8._HADAMARD).reshape(x.shape) if rotate else moved
    scale = np.abs(moved).max(1, keepdims=True) / 127
    actual = np.rint(moved / scale) @ arrays["weight"] * scale * arrays["scales"] + arrays["bias"]
    expected = x @ weight + 1
    assert np.linalg.norm(actual - expected) < 0.02 * np.linalg.norm(expected - expected.mean(0))


@pytest.mark.parametrize("backend", ["cpu", "onnxruntime"])
def test_linebreaks_near_the_threshold_are_redone_in_the_default_precision(tmp_path, backend):
    def lines(text):
        return [text[first : first + 37].strip() for first in range(0, len(text), 37)]

    bundle = export_int8("linebreaks", tmp_path, [lines(text) for text in latin(6)])
    text = lines(" ".join(latin(3, 1)))
    load = partial(tachygraph.load, bundle.path, device="cpu", backend=backend)
    with load() as exact, load(precision="int8") as quantised:
        assert quantised.limits.recheck_margin > exact.limits.recheck_margin == 0
        parity = probes.measure(bundle.manifest, quantised.forward, "int8", probes.load(bundle))
        assert parity.passed and parity.max_error > 1e-3  # This is int8's error, with no recheck.
        threshold = float(np.median([each.probability for each in exact(text).breaks])) * (1 + 1e-4)
        expected, actual = (model(text, threshold=threshold).breaks for model in (exact, quantised))
    assert [each.nonbreaking for each in actual] == [each.nonbreaking for each in expected]
    same = np.isclose([each.probability for each in actual], [each.probability for each in expected], 1e-5, 0)
    assert same.any() and not same.all()


def test_restore(tmp_path):
    texts = [f"поклонъ от о[-]фима к д[#] и {number} гривенъ возми у попа" * 3 for number in range(12)]
    entry = json.loads((export_int8("restore", tmp_path, texts).path / "manifest.json").read_text())["parity"]["int8"]
    assert 1e-4 < entry["relative_error"] < 0.05


def test_refusals(tiny_bundle, tmp_path):
    with pytest.raises(BundleError, match="--calibrate FILE"):
        tachygraph.load(tiny_bundle("entities"), precision="int8")
    with pytest.raises(UsageError, match="go together"):
        export(["any"], tmp_path / "bundle", precision="int8")
    with pytest.raises(ExportError, match="a few thousand"):
        export_int8("entities", tmp_path, ["πυροῦ"])
    with pytest.raises(ExportError, match="not for LSTMs"):
        export_int8("embed", tmp_path / "embed", ["wort"])
    assert not (tmp_path / "bundle").exists()
