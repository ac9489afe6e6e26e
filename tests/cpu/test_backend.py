"""Test when the cpu backend is chosen, and what it needs of the machine."""

import ast
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tachygraph
import tachygraph_kernels
from tachygraph import BackendError, UsageError, deploy, probes
from tachygraph.bundle import Bundle, describe_file
from tachygraph.cli import app
from tachygraph.sources import find_bundle
from tachygraph.tasks import TASKS
from tachygraph_bench.standins import write_checkpoint
from tachygraph_export.pipeline import export
from tachygraph_kernels import machine
from tachygraph_kernels.cpu import isa, library, weights
from tachygraph_kernels.rows import LENGTH, Rows


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(find_bundle("demo", "entities").path, tmp_path / "bundle")


def spoil_the_last_probe(bundle, _):
    manifest, stored = Bundle.open(bundle).manifest, probes.load(Bundle.open(bundle))
    assert len(stored) > 1
    stored[-1].expected["logits"][:] += 1
    probes.save(bundle / "probes.npz", stored)
    replace(manifest, files=manifest.files | {"probes.npz": describe_file(bundle / "probes.npz")}).write(bundle)


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        (lambda _, patch: patch.setattr(platform, "machine", lambda: "aarch64"), "only for x86-64"),
        (lambda _, patch: patch.setitem(sys.modules, "numba", None), "needs numba"),
        (lambda _, patch: (patch.setattr(isa, "supported", list), patch.delenv(isa.VARIABLE, False)), "none of ours"),
        (lambda bundle, _: replace(Bundle.open(bundle).manifest, lean=False).write(bundle), "traced"),
        (spoil_the_last_probe, "does not match torch"),
    ],
    ids=["Arm", "no Numba", "no AVX2", "a traced graph", "a failed probe"],
)
def test_auto_gives_way_to_onnx_runtime_with_the_reason(bundle, monkeypatch, caplog, obstacle, reason):
    obstacle(bundle, monkeypatch)
    with tachygraph.load(bundle, device="cpu") as model:
        assert (model.backend, model.precision) == ("onnxruntime", "fp32")
    assert reason in caplog.text
    for named in ({"backend": "cpu"}, {"precision": "int16"}):
        with pytest.raises(BackendError, match=reason):
            tachygraph.load(bundle, **named)


@pytest.mark.parametrize("task", TASKS)
def test_a_new_export_takes_it_by_default(tiny_bundle, task):
    with tachygraph.load(tiny_bundle(task), device="cpu") as model:
        assert (model.backend, model.precision) == ("cpu", "int16")


def test_fp32_is_always_onnx_runtime(bundle):
    assert tachygraph.load(bundle, device="cpu", precision="fp32").backend == "onnxruntime"
    with pytest.raises(UsageError, match="don't go together"):
        tachygraph.load(bundle, backend="cpu", precision="fp32")


def test_a_stored_bundle_runs_on_both_backends_in_every_precision():
    stored = Bundle.open(Path(__file__).parents[1] / "stored/entities-int8-0.2.0")
    assert [each.status for each in deploy.verify(stored, device="cpu")] == ["ok"] * 5
    rows = probes.load(stored)[-1].rows
    ours, theirs, exact = (
        tachygraph.load(stored.path, device="cpu", backend=backend, precision=precision).forward(rows, ("logits",))[
            "logits"
        ]
        for backend, precision in (("cpu", "int8"), ("onnxruntime", "int8"), ("onnxruntime", "fp32"))
    )
    assert np.linalg.norm(ours - theirs) < 0.7 * np.linalg.norm(theirs - exact)


def test_a_container_limits_threads_and_batches(bundle, monkeypatch):
    monkeypatch.setattr(machine, "cpus", lambda: 3)
    monkeypatch.setattr(machine, "memory_limit", lambda: 150 << 20)
    limits = tachygraph.load(bundle, device="cpu", threads=64).limits
    assert (limits.lanes, limits.tokens) == (3, 200)


def run_alone(tmp_path, **environment):
    code = """
import pwd, sys
def unknown(_): raise KeyError
pwd.getpwuid = unknown
import tachygraph
model = tachygraph.load("demo", task="entities", device="cpu")
assert model.backend == "cpu" and model("πυροῦ ἀρτάβας δύο").entities
assert not {"torch", "numba", "onnx", "onnxruntime"} & sys.modules.keys()
"""
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1", "NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-Bc", code], env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="hides the home as Unix finds it")
def test_it_needs_no_home_and_writes_nothing(tmp_path):
    assert "compiling the" in run_alone(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="hides the home as Unix finds it")
def test_build_prepares_the_kernels_and_damaged_ones_are_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("TACHYGRAPH_CACHE", str(tmp_path))
    monkeypatch.delenv(isa.VARIABLE, raising=False)
    assert CliRunner().invoke(app, ["build"]).stdout.split()[:2] == ["ok", "cpu"]
    assert run_alone(tmp_path, TACHYGRAPH_CACHE=str(tmp_path)) == ""
    file = library.path(isa.chosen())
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    assert library.read(isa.chosen()) is None


def test_build_for_every_cpu_and_into_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "compile_kernels", lambda each: each.name.encode())
    monkeypatch.setenv("TACHYGRAPH_CACHE", str(tmp_path))
    assert CliRunner().invoke(app, ["build", "--arch", "x86-64"]).exit_code == 0
    assert [library.read(each).decode() for each in isa.INSTRUCTION_SETS.values()] == list(isa.INSTRUCTION_SETS)
    monkeypatch.setenv("TACHYGRAPH_CACHE", os.devnull)
    result = CliRunner().invoke(app, ["build"])
    assert result.exit_code == 1 and "set TACHYGRAPH_CACHE" in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_fp32_weights_stay_resident(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_MIN_MAPPED_BYTES", 4 << 20)
    sources = write_checkpoint("entities", tmp_path / "checkpoint", size="tiny", vocabulary=40_000)
    path = export(sources, tmp_path / "bundle", tensorrt=False).path
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    model = tachygraph.load(path, backend="cpu")
    ids = np.random.default_rng(0).integers(5, 40_000, 1024)
    model.forward(Rows({"input_ids": ids}, {LENGTH: np.array([512, 512])}), ("logits",))
    mappings = Path("/proc/self/smaps").read_text().split(f"{tmp_path}/")[1:]
    assert mappings and sum(int(each.split("Rss:")[1].split()[0]) for each in mappings) == 0


def test_the_kernels_import_nothing_from_the_runtime():
    files = list(Path(tachygraph_kernels.__file__).parent.rglob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    assert {name.partition(".")[0] for name in modules if name.startswith("tachygraph")} == {"tachygraph_kernels"}
