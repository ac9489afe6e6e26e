"""The batcher, on a backend that doubles its ids."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tachygraph import batcher as batching
from tachygraph.backends.base import Limits
from tachygraph.batcher import Batcher, Job, SharedBatchError, cut
from tachygraph.errors import BackendError, CancelledError, DocumentError
from tachygraph_kernels.rows import BATCH, LENGTH, Port, Rows, Signature, offsets_of

SIGNATURE = Signature({"input_ids": Port(dtype="int64")}, {"twice": Port(), "size": Port(axis=BATCH)}, 50)
BAD, INFINITE = -1, -2


class Doubler:
    def __init__(self, **limits):
        self.limits = Limits(**{"tokens": 100, "rows": 8, "overhead": 20} | limits)
        self.batches, self.entered, self.gate, self.closed = [], threading.Event(), threading.Event(), False
        self.gate.set()

    def run(self, rows, outputs):
        ids = rows.inputs["input_ids"]
        self.batches.append(set(ids.tolist()))
        self.entered.set()
        assert self.gate.wait(60)
        if BAD in ids:
            raise BackendError("bad id")
        padded = SIGNATURE.pad(rows)["input_ids"]
        both = {"twice": np.where(padded == INFINITE, np.inf, 2.0 * padded), "size": rows.lengths}
        return SIGNATURE.unpad(rows, {name: both[name] for name in outputs})

    def close(self):
        self.closed = True


def filled(value, *lengths):
    return Rows({"input_ids": np.full(sum(lengths), value)}, {LENGTH: np.array(lengths)})


class Held:
    """Queues requests behind a first one whose batch is on the device."""

    def __init__(self, first, job=None):
        self.backend, self.pool = Doubler(), ThreadPoolExecutor(16)
        self.batcher, self.futures = Batcher(self.backend, SIGNATURE), []
        self.backend.gate.clear()
        self.queue(first, job)
        assert self.backend.entered.wait(60)

    def queue(self, rows, job=None):
        self.futures.append(self.pool.submit(self.batcher.run, rows, ("twice",), job or Job()))
        while len(self.batcher._requests) < len(self.futures) and not self.futures[-1].done():
            time.sleep(0.001)

    def finish(self):
        self.backend.gate.set()
        self.pool.shutdown()
        return [future.exception() or set(future.result()["twice"].tolist()) for future in self.futures]


@pytest.mark.parametrize("packed", [False, True])
def test_batches_hold_every_row_once_within_the_limits(packed):
    chance, limits = np.random.default_rng(0), Limits(tokens=100, rows=8, overhead=20, packed=packed)
    for _ in range(100):
        lengths = chance.integers(1, 130, chance.integers(1, 60))
        batches = list(cut(lengths, limits))
        assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
        for own in (lengths[batch] for batch in batches if len(batch) > 1):
            cost = own.sum() if packed else own.max() * len(own)
            assert cost <= min(100, own.sum() + 20)
            assert len(own) <= 8


@pytest.mark.parametrize("limits", [{}, {"packed": True, "lanes": 2}])
def test_many_threads_get_their_own_rows_in_order(limits):
    batcher = Batcher(Doubler(**limits), SIGNATURE)

    def ask(seed):
        chance = np.random.default_rng(seed)
        lengths = chance.integers(1, 50, chance.integers(0, 12))
        ids = chance.integers(0, 1000, offsets_of(lengths)[-1])
        outputs = batcher.run(Rows({"input_ids": ids}, {LENGTH: lengths}), ("twice", "size"), Job())
        return np.array_equal(outputs["twice"], 2 * ids) and np.array_equal(outputs["size"], lengths)

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(ask, range(400)))


def test_waiting_requests_share_a_batch_ahead_of_a_long_one():
    held = Held(filled(1, *[50] * 20))
    for value in (2, 3, 4):
        held.queue(filled(value, 10))
    assert held.finish() == [{2}, {4}, {6}, {8}]
    assert held.backend.batches[:3] == [{1}, {2, 3, 4}, {1}]


@pytest.mark.parametrize("comes_back", [True, False])
def test_the_next_batch_waits_for_an_iterative_job(monkeypatch, comes_back):
    monkeypatch.setattr(batching, "_PATIENCE", 1e6)
    job = Job(iterative=True)
    held = Held(filled(1, 10), job)
    held.queue(filled(2, 10))
    held.backend.gate.set()
    held.futures[0].result()
    if comes_back:
        held.batcher.run(filled(3, 10), ("twice",), job)
    held.batcher.leave(job)
    assert held.finish() == [{2}, {4}]
    assert held.backend.batches == [{1}, {2, 3} if comes_back else {2}]


def test_an_iterative_job_that_stays_away_holds_nobody_up():
    held = Held(filled(1, 10), Job(iterative=True))
    held.queue(filled(2, 10))
    assert held.finish() == [{2}, {4}]


@pytest.mark.parametrize(
    ("alone", "expected"),
    [(False, [SharedBatchError] * 4), (True, [set, BackendError, DocumentError, set])],
)
def test_a_bad_request_fails_its_whole_batch_unless_it_is_alone(alone, expected):
    held = Held(filled(1, 10))
    for value in (2, BAD, INFINITE, 3):
        held.queue(filled(value, 10), Job(alone=alone))
    assert list(map(type, held.finish()[1:])) == expected


@pytest.mark.parametrize("fills_device", [False, True])
def test_one_long_request_takes_every_lane_unless_one_fills_the_device(fills_device):
    backend, both = Doubler(lanes=2, fills_device=fills_device), threading.Barrier(1 if fills_device else 2)
    run, threads = backend.run, set()
    backend.run = lambda *batch: (threads.add(threading.current_thread()), both.wait(60), run(*batch))[-1]
    rows = Rows({"input_ids": np.arange(800)}, {LENGTH: np.full(16, 50)})
    assert np.array_equal(Batcher(backend, SIGNATURE).run(rows, ("twice",), Job())["twice"], 2 * np.arange(800))
    assert threads == {threading.current_thread()} if fills_device else len(threads) == 2


def test_a_cancelled_job_stops_before_its_next_batch():
    job = Job()
    held = Held(filled(1, *[50] * 20), job)
    held.queue(filled(2, 10))
    job.cancelled = True
    cancelled, other = held.finish()
    assert (type(cancelled), other, held.backend.batches) == (CancelledError, {4}, [{1}, {2}])


def test_a_closed_batcher_says_so():
    backend = Doubler()
    batcher = Batcher(backend, SIGNATURE)
    batcher.close()
    assert backend.closed
    with pytest.raises(CancelledError, match="closed"):
        batcher.run(filled(1, 5), ("twice",), Job())
