"""The run of one model, with its systems in this process so that they can be watched and broken."""

import gc
import os
import signal
import time
from dataclasses import replace
from importlib.util import find_spec

import pytest

from tachygraph import Model, load
from tachygraph.errors import DeviceMemoryError
from tachygraph.parity import RELATIVE_ERROR_FP16
from tachygraph_bench import processes, systems, worker
from tachygraph_bench.benchmark import ModelBenchmark
from tachygraph_bench.options import BenchOptions
from tachygraph_bench.peers import tuned
from tachygraph_bench.selection import select_systems
from tachygraph_bench.standins.texts import greek
from tachygraph_bench.workloads import Workload
from tachygraph_kernels import machine


@pytest.fixture
def run(setup_of, monkeypatch):
    def here(function, *arguments, **_):
        try:
            yield from function(*arguments)
        except Exception as error:
            raise processes.ChildError(processes.reason(error)) from error

    monkeypatch.setattr(processes, "stream", here)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.setattr(gc, "collect", lambda: None)
    monkeypatch.setattr("tachygraph_bench.systems.start_torch", lambda _: None)
    monkeypatch.setattr("tachygraph_bench.checker.start_torch", lambda _: None)
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")

    def records(*, sources=True, **options):
        setup = setup_of("entities") if sources else replace(setup_of("entities"), sources=())
        workload = Workload(setup=setup, texts=greek(60, 1), metadata={})
        options = BenchOptions(models=("any",), device="cpu", seconds=0.03, **{"peers": ("torch",)} | options)
        found = list(ModelBenchmark("entities", workload, options).records())
        return {(each.system, each.measure, each.batch): each for each in found}

    return records


@pytest.mark.parametrize("like_a_gpu", [False, True])
def test_peers_get_the_same_input_and_all_answers_are_checked(run, monkeypatch, like_a_gpu):
    monkeypatch.setattr(worker._Measurer, "_gpu", property(lambda _: like_a_gpu, lambda *_: None), raising=False)
    records = run()
    for measure in ("latency", "corpus"):
        ours, peer = records["tachygraph", measure, None], records["torch", measure, None]
        assert ours.details["input"] == peer.details["input"]
        assert ours.status == peer.status == "ok"
        assert ours.check["texts"] == peer.check["texts"] > 0
        assert 0 < ours.error < RELATIVE_ERROR_FP16
        assert peer.error < 1e-5
    assert ours.rate == pytest.approx(1000 * ours.units / ours.p50_ms, rel=1e-3)


def test_rounds_take_turns_on_one_input_and_keep_the_best(run, monkeypatch):
    opened, work = [], worker.measure_system
    monkeypatch.setattr(worker, "measure_system", lambda job: opened.append(job.spec.name) or work(job))
    records = run(rounds=3, measures=("corpus",))
    assert opened == ["tachygraph", "torch"] * 3
    ours, peer = records["tachygraph", "corpus", None], records["torch", "corpus", None]
    assert ours.details["input"] == peer.details["input"]
    for each in (ours, peer):
        assert len(each.details["rounds_ms"]) == 3
        assert (each.p50_ms, each.check["beyond_ties"]) == (min(each.details["rounds_ms"]), 0)
        assert each.error is not None


def test_a_failure_in_a_later_round_stands(run, monkeypatch):
    calls, corpus = iter([True, False, True]), worker._Measurer.corpus
    monkeypatch.setattr(worker._Measurer, "corpus", lambda *given: corpus(*given) if next(calls) else 1 / 0)
    assert run(rounds=3, measures=("corpus",), peers=("none",))["tachygraph", "corpus", None].status == "failed"


def test_every_pass_over_the_corpus_starts_with_nothing_cached(run, monkeypatch):
    events = []
    monkeypatch.setattr(Model, "forget", lambda _: events.append("forget"))
    monkeypatch.setattr("tachygraph_bench.worker._Measurer._run_pass", lambda *_: events.append("pass"))
    runs = run(measures=("corpus",), peers=("none",))["tachygraph", "corpus", None].runs
    assert events[-2 * runs :] == ["forget", "pass"] * runs


def test_a_peer_with_wrong_answers_is_marked_and_has_no_speed(run, monkeypatch):
    monkeypatch.setattr(tuned.TunedPipeline, "__call__", lambda _, texts: [[] for _ in texts])
    records = run()
    assert records["torch", "corpus", None].status == "wrong"
    assert records["torch", "corpus", None].speed is None
    assert records["tachygraph", "corpus", None].speed


def test_a_peer_in_lower_precision_competes_whatever_it_changes_but_not_with_nan(run, monkeypatch):
    monkeypatch.setattr(tuned.TunedPipeline, "__call__", lambda _, texts: [[] for _ in texts])
    record = run(measures=("corpus",), peers=("torch-bf16",))["torch-bf16", "corpus", None]
    assert (record.status, record.precision) == ("ok", "bf16")
    assert record.check["changed"] > 0
    monkeypatch.setattr(systems.BaselineSystem, "error", lambda *_: float("nan"))
    assert run(measures=("corpus",), peers=("torch-bf16",))["torch-bf16", "corpus", None].status == "wrong"


@pytest.mark.parametrize(
    ("flags", "peers", "runs"),
    [("flags: avx2", ("all",), False), ("flags: avx2", ("all", "torch-bf16"), True), ("avx512_bf16", ("all",), True)],
)
def test_torch_in_bf16_needs_the_instructions_or_its_name(setup_of, monkeypatch, flags, peers, runs):
    monkeypatch.setattr(machine, "processor", lambda: flags)
    found = {
        each.name: each for each in select_systems(setup_of("entities"), BenchOptions(models=("any",), peers=peers))
    }
    assert (found["torch-bf16"].absent is None) == runs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("default", ["fp32", "bf16"])
def test_openvino_is_timed_once_for_each_precision_that_it_uses(run, monkeypatch, default):
    if not (find_spec("openvino") and find_spec("optimum")):
        pytest.skip("needs OpenVINO and Optimum")
    chosen = iter([default, "fp32"])
    monkeypatch.setattr(systems.BaselineSystem, "details", lambda _: {"precision": next(chosen)})
    records = run(measures=("latency",), peers=("openvino", "openvino-fp32"))
    assert records["openvino", "latency", None].precision == default
    if default == "fp32":
        assert "already computes in fp32" in records["openvino-fp32", "all", None].note
    else:
        assert records["openvino-fp32", "latency", None].status == "ok"


def test_ours_runs_in_its_default_precision_and_fp32_is_timed_once(run, setup_of):
    with load(setup_of("entities").bundle, device="cpu") as model:
        default = model.precision
    records = run(precision="fp32", measures=("latency",), peers=("none",))
    timed = [each.precision for each in records.values() if each.measure == "latency"]
    assert timed == list(dict.fromkeys([default, "fp32"]))


def test_a_stale_network_output_is_caught(run, monkeypatch):
    def network(self, rows, outputs):
        return lambda: {"logits": self.model.forward(rows, outputs)["logits"][::-1]}

    monkeypatch.setattr(systems.TachygraphSystem, "network", network)
    records = run(measures=("network",), batches=(2,), lengths=(16,), peers=("none",))
    assert records["tachygraph", "network", 2].status == "wrong"


def test_a_cell_that_fails_or_runs_out_of_memory_loses_no_other(run, monkeypatch):
    network, sizes = systems.TachygraphSystem.network, {}

    def breaking(self, rows, outputs):
        sizes[len(rows)] = self.model.limits.tokens
        if error := {2: DeviceMemoryError("full"), 3: RuntimeError("broken")}.get(len(rows)):
            raise error
        return network(self, rows, outputs)

    monkeypatch.setattr(systems.TachygraphSystem, "network", breaking)
    records = run(measures=("network",), batches=(1, 2, 3, 40), lengths=(32,))
    statuses = [records["tachygraph", "network", batch].status for batch in (1, 2, 3, 40)]
    assert statuses == ["ok", "out of memory", "failed", "ok"]
    assert records["tachygraph", "network", 3].note == "RuntimeError: broken"
    assert records["torch", "network", 40].check["against"] == "ours"
    assert sizes[40] >= 40 * 32


def test_int8_is_absent_from_a_bundle_exported_without_it(run):
    records = run(precision="int8", measures=("latency",), peers=("none",))
    assert records["tachygraph", "latency", None].status == "ok"
    assert records["tachygraph-int8", "all", None].status == "absent"


def test_without_the_checkpoint_peers_are_absent_and_say_why(run):
    records = run(sources=False, peers=("all",))
    assert records["tachygraph", "parity", None].status == "ok"
    assert records["tachygraph", "corpus", None].check is None
    for system in ("torch", "optimum", "openvino", "card", "reference"):
        assert records[system, "all", None].status == "absent"
        assert "--checkpoint" in records[system, "all", None].note


@pytest.mark.parametrize(
    ("function", "argument", "timeout", "message"),
    [
        (os._exit, 3, 60, "died with status 3"),
        (signal.raise_signal, signal.SIGKILL, 60, "died with status -9"),
        (time.sleep, 60, 0.05, "no result in 0.05 seconds"),
        (int, "x", 60, "ValueError: invalid literal"),
    ],
)
def test_a_process_that_dies_hangs_or_raises_is_reported(function, argument, timeout, message):
    with pytest.raises(processes.ChildError, match=message):
        list(processes.stream(function, argument, forked=False, timeout=timeout))
