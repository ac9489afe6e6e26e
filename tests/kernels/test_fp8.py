"""Test FP8 from export to the `cuda` backend: in Triton's interpreter, compiled, and on a GPU where there is one."""

import shutil

import numpy as np
import onnx
import pytest

import tachygraph
from interpreter import Interpreter, assert_compiles, interpreted_backend, interpreted_model, interpreted_parity
from small_encoder import batch, encoder, graph_at
from tachygraph import BackendError, BundleError, UsageError, deploy, probes
from tachygraph.backends import cuda
from tachygraph.backends.onnxruntime import cpu_session
from tachygraph.bundle import Bundle, describe_file
from tachygraph_bench.standins import write_checkpoint
from tachygraph_bench.standins.texts import greek, latin
from tachygraph_export import weights
from tachygraph_export.pipeline import export
from tachygraph_export.quantised import calibration, fp8
from tachygraph_kernels import machine
from tachygraph_kernels.cuda import cubins
from tachygraph_kernels.cuda.executor import CudaExecutor, CudaProgram
from tachygraph_kernels.cuda.steps import FP8, Gemm, Launch
from tachygraph_kernels.lowering import lower
from tachygraph_kernels.rows import LENGTH, Rows


def require_fp8():
    if machine.gpus()[0].capability < 89:
        pytest.skip("this GPU has no FP8")


@pytest.fixture(params=["interpreter", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "interpreter":
        return Interpreter(89)
    from tachygraph_kernels.cuda.gpu import Gpu

    require_fp8()
    return Gpu(0)


def rounded_encoder(folder, width, heads):
    path, signature = encoder(folder, width, heads)
    model = onnx.load(path, load_external_data=False)
    statistics = calibration.activation_statistics(
        model, folder, signature, [each.x for each in fp8.select(model.graph)], [batch([40, 9])]
    )
    weights.save(fp8.quantise(model, folder, statistics), folder / "fp8.onnx", folder / "fp8.weights")
    return folder / "fp8.onnx", signature


def on_cpu(path, signature, rows):
    return signature.unpad(rows, {"picked": cpu_session(path, 1).run(["picked"], signature.pad(rows))[0]})["picked"]


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("width", "heads", "lengths"),
    [(192, 2, [3] * 15), (40, 1, [5] * 12), (64, 1, [129, 64, *[6] * 12])],
    ids=["split-K", "a ragged depth", "cuBLASLt"],
)
def test_a_plan_rounds_as_the_export_measured(tmp_path, device, width, heads, lengths):
    """FP16 tips a few values into the next FP8 step, so the two agree far better than either does with FP32."""
    (path, signature), rows = rounded_encoder(tmp_path, width, heads), batch(lengths)
    found = CudaExecutor(CudaProgram(lower(graph_at(path), signature), device.capability), device, lanes=1).run(
        rows, ("picked",)
    )
    measured, exact = on_cpu(path, signature, rows), on_cpu(tmp_path / "model.onnx", signature, rows)
    assert 0.01 < distance(measured, exact) < 0.08
    assert distance(found["picked"], measured) < 0.7 * distance(measured, exact)


def test_rounding_takes_no_launch_and_no_needless_write(tmp_path):
    path, signature = rounded_encoder(tmp_path, 64, 1)
    networks = (CudaProgram(lower(graph_at(each), signature), 90) for each in (path, tmp_path / "model.onnx"))
    rounded, plain = (each.bucket(("tokens",), each.capacities(batch([512]))).steps for each in networks)
    assert len(rounded) == len(plain)
    assert [step.x.dtype for step in rounded if isinstance(step, Gemm)] == [FP8] * 3
    only_fp8 = [step.kernel for step in rounded if isinstance(step, Launch) and step.arguments[0] is None]
    assert only_fp8 == ["attention.attention", "matmul.matmul"]


def test_an_overflow_is_not_rounded_away(tmp_path, device):
    path, signature = rounded_encoder(tmp_path, 64, 1)
    graph = graph_at(path)
    (name,) = (name for name, values in graph.weights.items() if values.shape == (3 * 64,))
    graph.weights[name] = np.where(
        np.arange(3 * 64) == 130, np.inf, graph.weights[name]
    )  # This is the bias of one value.
    found = CudaExecutor(CudaProgram(lower(graph, signature), device.capability), device, lanes=1).run(
        batch([64]), ("picked",)
    )
    assert np.isnan(found["picked"]).all()


@pytest.mark.parametrize("capability", [89, 90])
def test_the_published_width_compiles(tmp_path, capability):
    path, signature = rounded_encoder(tmp_path, 768, 12)
    compiled = CudaProgram(lower(graph_at(path), signature), capability)
    buckets = [compiled.bucket(("tokens",), compiled.capacities(batch([tokens]))) for tokens in (128, 4096)]
    assert_compiles([step for program in buckets for step in program.steps], capability)


def lines(text):
    return [text[first : first + 37].strip() for first in range(0, len(text), 37)]


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    texts = {
        "entities": greek(12),
        "linebreaks": list(map(lines, latin(6))),
        "restore": [f"поклонъ от о[-]фима к д[#] и {number} гривенъ возми у попа" * 3 for number in range(4)],
    }
    made = {}
    for task, examples in texts.items():
        folder = tmp_path_factory.mktemp("fp8")
        sources = write_checkpoint(task, folder / "checkpoint", size="tiny")
        options = {"tensorrt": False, "trust_remote_code": True, "precision": "fp8", "calibration": examples}
        made[task] = export(sources, folder / "bundle", **options)
    return made


def test_the_manifest_tells_what_the_backend_does(bundles):
    entry = bundles["entities"].manifest.parity["fp8"]
    found = interpreted_parity(bundles["entities"].path, slice(1), "fp8")
    assert entry["relative_error"] / 2 < found.relative_error < 2 * entry["relative_error"]
    assert entry["changed"] < entry["decisions"] == entry["measured_tokens"]
    assert interpreted_parity(bundles["entities"].path, slice(1)).relative_error < entry["relative_error"] / 4


def test_restore(bundles):
    bundle, backend, _ = interpreted_backend(bundles["restore"].path, precision="fp8")
    shortest = min(probes.load(bundle), key=lambda probe: probe.rows.size(LENGTH))
    assert probes.check(bundle, backend, "fp8", [shortest]).relative_error > 5e-3


def test_no_scale_depends_on_the_neighbours(bundles):
    model = interpreted_model(bundles["entities"].path, precision="fp8")
    own, *others = np.random.default_rng(0).integers(5, 300, (3, 20))
    batches = (Rows({"input_ids": np.append(own, other)}, {LENGTH: np.array([20, 20])}) for other in others)
    np.testing.assert_array_equal(*(model.forward(rows, ("logits",))["logits"][:20] for rows in batches))


def test_linebreaks_near_the_threshold_are_redone_in_fp16(bundles):
    exact, quantised = (interpreted_model(bundles["linebreaks"].path, precision=each) for each in ("fp16", "fp8"))
    assert quantised.limits.recheck_margin > exact.limits.recheck_margin == 0
    text = ["de la", "ley na"]
    (wanted,) = exact(text).breaks
    assert quantised(text, threshold=wanted.probability).breaks == (wanted._replace(nonbreaking=True),)
    (far,) = quantised(text, threshold=0.99).breaks
    assert far.probability != wanted.probability
    assert far.probability == pytest.approx(wanted.probability, rel=quantised.limits.recheck_margin)


def test_the_probes_check_the_weights_that_redo(bundles):
    bundle, backend, _ = interpreted_backend(bundles["linebreaks"].path, precision="fp8")
    first = probes.load(bundle)[:1]
    assert probes.check(bundle, backend, "fp8", first).passed
    backend._exact.run = lambda rows, names: dict.fromkeys(names, np.zeros((len(rows), 1), np.float32))
    with pytest.raises(BackendError, match="does not match torch"):
        probes.check(bundle, backend, "fp8", first)


def test_its_own_probe_check_can_fail(bundles, tmp_path):
    copy = shutil.copytree(bundles["entities"].path, tmp_path / "copy")
    (copy / "model.fp8.weights").write_bytes(bytes((copy / "model.fp8.weights").stat().st_size))
    manifest = Bundle.open(copy).manifest
    manifest.files["model.fp8.weights"] = describe_file(copy / "model.fp8.weights")
    manifest.write(copy)
    with pytest.raises(BackendError, match="does not match torch"):
        interpreted_parity(copy, slice(1), "fp8")


def test_build_adds_its_kernels_for_gpus_that_have_it(bundles, tmp_path, monkeypatch):
    asked = {}
    monkeypatch.setattr(cubins, "obtain", lambda wanted, capability, _: asked.setdefault(capability, wanted) and {})
    for capability in (80, 89):
        cuda.build(Bundle.open(shutil.copytree(bundles["entities"].path, tmp_path / str(capability))), capability)
    assert {each: any("*fp8e4nv" in kernel.types for kernel in asked[each]) for each in asked} == {80: False, 89: True}


def test_refusals(bundles, tiny_bundle):
    with pytest.raises(BundleError, match="--precision fp8 --calibrate FILE"):
        interpreted_model(tiny_bundle("entities"), precision="fp8")
    with pytest.raises(BackendError, match="sm_89 or later for fp8"):
        interpreted_model(bundles["entities"].path, precision="fp8", capability=86)
    with pytest.raises(UsageError, match="cuda in fp8"):
        tachygraph.load(bundles["entities"].path, device="cpu", precision="fp8")


def test_it_never_ends_on_the_cpu(bundles, monkeypatch):
    monkeypatch.setattr(machine, "gpus", list)
    with pytest.raises(BackendError, match="no NVIDIA GPU"):
        tachygraph.load(bundles["entities"].path, precision="fp8")


@pytest.mark.gpu
@pytest.mark.parametrize("task", ["entities", "linebreaks", "restore"])
def test_verify_on_a_gpu(bundles, task):
    require_fp8()
    outcomes = {each.subject: each.status for each in deploy.verify(bundles[task], device="cuda", backend="cuda")}
    assert outcomes == {"files": "ok", "cuda on cuda:0, fp16": "ok", "cuda on cuda:0, fp8": "ok"}
