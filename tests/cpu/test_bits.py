"""A result is the same, bit for bit, whatever runs beside it."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tachygraph
from cpu_programs import executor_of
from small_encoder import batch, encoder, graph_at
from tachygraph.tasks import TASKS
from tachygraph_kernels import machine
from tachygraph_kernels.cpu import executor
from tachygraph_kernels.lowering import lower

OPTIONS = {"embed": {"score": True}, "entities, by word": {"aggregation": "average"}}


@pytest.fixture(scope="module", autouse=True)
def many_cores():
    """Share out even the smallest batch among seven threads."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "cpus", lambda: 7)
        patch.setattr(executor, "_MULTIPLICATIONS_PER_THREAD", 1)
        yield


def bits(result):
    return (
        repr(result.row()),
        getattr(result, "vectors", np.empty(0)).tobytes(),
        getattr(result, "bits_per_character", 0),
    )


def texts_for(task):
    """Return pieces of the examples, from one word to several windows. Some words have many subwords."""
    rng, words = random.Random(0), " ".join(TASKS[task].examples).split(" ")
    sizes = (1, 2, 3, 5, 8, 12) if task == "restore" else (1, 3, 9, 20, 50, 120, 400)
    texts = [" ".join(rng.choices(words, k=size)) for size in sizes]
    return texts if task == "restore" else [*texts, "", "xqzjkwvyxqzjkwvyxqzjkwvy " + texts[3]]


@pytest.fixture(scope="module", params=[*TASKS, "entities, by word"])
def alone(request):
    task, options = request.param.partition(",")[0], OPTIONS.get(request.param, {})
    with tachygraph.load("demo", task=task, device="cpu", threads=1) as model:
        assert (model.backend, model.precision) == ("cpu", "int16")
        return task, options, [(text, bits(model(text, **options))) for text in texts_for(task)]


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([1, 2, 3, 7]), st.sampled_from([1, 40, 300, 1024, 20_000]))
def test_neighbours_threads_and_batches_change_no_bit(alone, data, threads, batch_tokens):
    task, options, known = alone
    chosen = data.draw(st.lists(st.sampled_from(known), min_size=2, max_size=8))
    with tachygraph.load("demo", task=task, device="cpu", threads=threads, batch_tokens=batch_tokens) as model:
        results = model.pipe([text for text, _ in chosen], **options)
        assert list(map(bits, results)) == [expected for _, expected in chosen]


def test_concurrent_callers_change_no_bit(alone):
    task, options, known = alone
    with tachygraph.load("demo", task=task, device="cpu", threads=3) as model, ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda pair: bits(model(pair[0], **options)), 3 * known)
        assert list(found) == [expected for _, expected in 3 * known]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """The model is wide enough for every kind of tile, and for Strassen's method."""
    path, signature = encoder(tmp_path_factory.mktemp("wide"), 272, 4)
    return signature, {threads: executor_of(lower(graph_at(path), signature), threads) for threads in (1, 2, 5)}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 150), min_size=2, max_size=7), st.sampled_from([1, 2, 5]))
def test_a_row_of_a_wide_network_has_the_bits_that_it_has_alone(wide, lengths, threads):
    (signature, executors), rows = wide, batch(lengths)
    together = executors[threads].run(rows, tuple(signature.outputs))
    for index in range(len(rows)):
        row, where = signature.take(rows, np.array([index]))
        for name, values in executors[1].run(row, tuple(together)).items():
            assert values.tobytes() == together[name][where[signature.outputs[name].axis]].tobytes()
