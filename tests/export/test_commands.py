"""Test the commands `export`, `build` and `verify`."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tachygraph import BackendError, BundleError, ExportError, UsageError, probes
from tachygraph.backends.tensorrt import engines
from tachygraph.bundle import Bundle, describe_file
from tachygraph.cli import app
from tachygraph.sources import find_bundle
from tachygraph.tasks import TASKS
from tachygraph_bench.standins.texts import latin
from tachygraph_kernels import machine

no_gpu = pytest.mark.skipif(bool(machine.gpus()), reason="describes a machine with no GPU")


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def without_torch(*arguments):
    code = "import sys; sys.modules.update(torch=None, transformers=None); from tachygraph.cli import main; main()"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture
def copy(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle("entities"), tmp_path / "copy")


def test_export_with_int8_then_verify_without_torch(checkpoint, tmp_path):
    bundle, sample = tmp_path / "bundle", tmp_path / "sample.jsonl"
    sample.write_text("".join(json.dumps({"text": text}) + "\n" for text in latin(10)))
    options = "--no-tensorrt", "--task", "entities", "--precision", "int8", "--calibrate", sample
    printed = command("export", checkpoint("sections"), "-o", bundle, *options).stdout
    int8 = json.loads((bundle / "manifest.json").read_text())["parity"]["int8"]
    assert f"{bundle}: entities" in printed and "fp32 against torch" in printed
    assert f"{int8['changed']:,} of {int8['decisions']:,} decisions differ" in printed
    done = without_torch("verify", bundle, "--device", "cpu")
    assert done.returncode == 0, done.stderr
    subjects = [line.partition(":")[0].split(None, 1) for line in done.stdout.splitlines()]
    checked = "cpu on cpu, int16", "onnxruntime on cpu, fp32", "cpu on cpu, int8", "onnxruntime on cpu, int8"
    assert subjects == [["ok", each] for each in ("files", *checked)]


@no_gpu
def test_export_builds_an_engine_when_it_can(checkpoint, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    assert "engine: tensorrt_rtx-sm80" in command("export", checkpoint(), "-o", tmp_path / "bundle").stdout
    (engine,) = (tmp_path / "bundle").glob("*.engine")
    built = engine.stat().st_mtime_ns
    assert command("build", tmp_path / "bundle", "--arch", "8.9", "--backend", "tensorrt").exit_code == 0
    assert [path.stat().st_mtime_ns for path in (tmp_path / "bundle").glob("*.engine")] == [built]


def test_export_without_tensorrt(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "installed", list)
    folder = checkpoint()
    with pytest.raises(ExportError, match=r"extra \[tensorrt\]"):
        command("export", folder, "-o", tmp_path / "bundle", "--tensorrt")
    assert not (tmp_path / "bundle").exists()
    assert "engine:" not in command("export", folder, "-o", tmp_path / "bundle").stdout


def test_verify_fails_on_other_outputs_and_other_weights(copy):
    manifest, recorded = Bundle.open(copy).manifest, probes.load(Bundle.open(copy))
    recorded[-1].expected["logits"][-1] += 0.002
    probes.save(copy / "probes.npz", recorded)
    manifest.files["probes.npz"] = describe_file(copy / "probes.npz")
    manifest.write(copy)
    result = command("verify", copy, "--device", "cpu")
    assert result.exit_code == 1 and "FAILED  onnxruntime on cpu" in result.stdout
    with (copy / "model.weights").open("r+b") as file:
        file.write(b"x")
    with pytest.raises(BundleError, match=r"model\.weights does not match"):
        command("verify", copy)


@no_gpu
def test_with_no_gpu(copy):
    assert "skipped GPU backends" in command("verify", copy).stdout
    with pytest.raises(BackendError, match="no NVIDIA GPU"):
        command("verify", copy, "--backend", "tensorrt")
    with pytest.raises(UsageError, match="--arch sm_89"):
        command("build", copy, "--backend", "cuda")
    with pytest.raises(UsageError, match="not 'hopper'"):
        command("build", copy, "--arch", "hopper")
    assert command("build", copy, "--arch", "sm_90", "--backend", "tensorrt").exit_code == 1


def test_build_for_another_machine_without_torch(copy):
    pytest.importorskip("tensorrt_rtx")
    done = without_torch("build", copy, "--arch", "sm_75", "--batch-tokens", 256)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [["ok", "tensorrt"], ["skipped", "cuda"]]
    assert (copy / "tensorrt_rtx-sm75.engine").stat().st_size > (copy / "model.weights").stat().st_size / 2


def test_demo_is_verified_and_never_built_into():
    lines = command("verify", "demo", "--device", "cpu", "--threads", 1).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["ok", f"{task},"] for task in TASKS for _ in range(3)]
    with pytest.raises(UsageError, match="part of the installed package"):
        command("build", "demo", "--arch", "sm_89")
    (folder,) = engines.folders(find_bundle("demo", "entities"))
    assert folder.is_relative_to(machine.cache_folder())


def test_kernels_that_cannot_be_stored_fail_the_build(copy, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr("tachygraph_kernels.cuda.cubins.obtain", lambda wanted, *_: dict.fromkeys(wanted, (b"", 0)))
    (copy / "cubins").touch()  # Unlike a file mode, this stops root too.
    result = command("build", copy, "--arch", "sm_89", "--backend", "cuda")
    assert result.exit_code == 1 and "can't write to the bundle" in result.stdout
