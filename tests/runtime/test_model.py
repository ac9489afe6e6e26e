import threading
from itertools import count, islice, repeat

import pytest

import tachygraph
from tachygraph import BackendError, BundleError, CancelledError, DocumentError, UsageError
from tachygraph.tasks.embed import EmbedOptions
from tachygraph_kernels import machine


@pytest.fixture(scope="module")
def model(tiny_bundle):
    with tachygraph.load(tiny_bundle("sections"), device="cpu", threads=1, batch_tokens=64) as loaded:
        yield loaded


def test_pipe_is_lazy_and_ordered(model):
    results = model.pipe(f"anno {year}" for year in count())
    assert [result.sections[0].text for result in islice(results, 300)] == [f"anno {year}" for year in range(300)]


def test_a_pipe_that_is_dropped_leaves_no_thread(model):
    before, results = set(threading.enumerate()), model.pipe(repeat("anno domini"))
    next(results)
    workers = set(threading.enumerate()) - before
    del results
    for worker in workers:
        worker.join(60)
    assert workers and not any(worker.is_alive() for worker in workers)


def test_closing_ends_a_pipe(tiny_bundle):
    with tachygraph.load(tiny_bundle("sections"), device="cpu", threads=1, batch_tokens=64) as model:
        results = model.pipe(repeat("anno domini"))
        next(results)
    with pytest.raises(CancelledError, match="closed"):
        list(results)


def test_a_bad_text_costs_no_other(model):
    texts = ["anno", "bad \ud800", None, "domini"]
    first, surrogate, wrong_type, last = model.pipe(texts, return_errors=True)
    assert (first.sections[0].text, last.sections[0].text) == ("anno", "domini")
    assert "U+D800, at character 4" in str(surrogate)
    assert "not NoneType" in str(wrong_type)
    assert surrogate.__traceback__ is surrogate.__context__ is None  # their frames would keep the other texts
    results = model.pipe(texts)
    assert next(results).sections[0].text == "anno"
    with pytest.raises(DocumentError, match="surrogate"):
        next(results)


def test_results_come_before_the_error_of_a_failing_source(model):
    def source():
        yield from ("anno", "domini")
        raise OSError("unplugged")

    results = model.pipe(source())
    assert [result.sections[0].text for result in islice(results, 2)] == ["anno", "domini"]
    with pytest.raises(OSError, match="unplugged"):
        next(results)


def test_mistakes_are_named(model, tiny_bundle, monkeypatch):
    with pytest.raises(UsageError, match="many texts"):
        model.pipe("anno")
    with pytest.raises(DocumentError, match=r"item 1: .* float"):
        model(["anno", float("nan")])
    with pytest.raises(UsageError, match="no option beam"):
        model("anno", beam=3)
    with pytest.raises(UsageError, match="true or false"):
        EmbedOptions(score="no")
    with pytest.raises(BundleError, match="for `sections`, not for `entities`"):
        tachygraph.load(tiny_bundle("sections"), task="entities")
    with pytest.raises(UsageError, match="device must be"):
        tachygraph.load(tiny_bundle("sections"), device="gpu")
    monkeypatch.setattr("tachygraph.task.MAX_CHARACTERS", 10)
    with pytest.raises(DocumentError, match="the limit is 10"):
        model("anno domini")


@pytest.mark.parametrize(
    "wish", [{"device": "cuda"}, {"device": "cuda:1"}, {"backend": "cuda"}, {"backend": "tensorrt"}]
)
def test_asking_for_a_gpu_never_ends_on_the_cpu(tiny_bundle, monkeypatch, wish):
    monkeypatch.setattr(machine, "gpus", tuple)
    with pytest.raises(BackendError, match="no NVIDIA GPU"):
        tachygraph.load(tiny_bundle("sections"), **wish)


@pytest.mark.parametrize("start", [0, 1, 511, 512, 513, 2000])
def test_a_run_of_marks_that_would_stall_normalisation_is_refused(model, start):
    assert model("a" * start + "\u0301\u0316" * 256 + " b").sections
    with pytest.raises(DocumentError, match=f"512 combining marks in a row, at character {start}$"):
        model("a" * start + "\u0301\u0316" * 256 + "\u0301")
