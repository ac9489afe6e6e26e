"""Test the thread pool of the cpu backend."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.threads import CpuJob, ThreadPool


def until(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


class Endless:
    """This replaces the kernels, and records which threads work. A job ends only when it is stopped."""

    def __init__(self, threads):
        self.pool, self.working, self.before = ThreadPool(self, threads), set(), set(threading.enumerate())

    def __call__(self, job, slot, *_):
        self.working.add((job, slot))
        time.sleep(0.02)
        self.working.discard((job, slot))
        return steps.PAUSED

    def submit(self, slots):
        job = CpuJob(np.zeros((1, steps.STEP_WORDS), np.int64), None, slots=slots, scratch=0)
        threading.Thread(target=self.pool.run, args=(job,), daemon=True).start()
        return job

    def settles_at(self, *counts):
        jobs = lambda: [job for job, _ in list(self.working)]  # noqa: E731
        return until(lambda: sorted(map(jobs().count, set(jobs()))) == list(counts))

    @property
    def helpers(self):
        return [each for each in set(threading.enumerate()) - self.before if each.name == "tachygraph-cpu"]


def test_a_lone_job_gets_every_core_and_a_corpus_one_each():
    cores = Endless(4)
    jobs = [cores.submit(4)]
    assert cores.settles_at(4)
    jobs += [cores.submit(4) for _ in range(3)]
    assert cores.settles_at(1, 1, 1, 1)
    jobs.pop().stop()
    jobs.pop().stop()
    assert cores.settles_at(2, 2)
    jobs.pop().stop()
    assert cores.settles_at(4)
    jobs.pop().stop()
    assert cores.settles_at()


def test_a_small_job_wakes_few_helpers_which_then_sleep_and_end_with_their_pool():
    cores = Endless(64)
    job = cores.submit(3)
    assert cores.settles_at(3) and len(cores.helpers) == 2
    job.stop()
    assert until(lambda: all(sys._current_frames()[each.ident].f_code.co_name == "_help" for each in cores.helpers))
    del cores.pool
    assert until(lambda: gc.collect() >= 0 and not cores.helpers)


PRELUDE = """
import os, random, signal, sys, threading, time, tachygraph
from tachygraph.tasks import TASKS
from tachygraph_kernels import machine
from tachygraph_kernels.cpu import executor

machine.cpus, executor._MULTIPLICATIONS_PER_THREAD = lambda: 3, 1
model, text = tachygraph.load("demo", task=sys.argv[1], device="cpu"), TASKS[sys.argv[1]].examples[0]
expected = model(text)
assert model.backend == "cpu"
"""


def succeeds(script, task="entities"):
    done = subprocess.run([sys.executable, "-c", PRELUDE + script, task], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("task", ["entities", "sections", "embed"])
def test_ctrl_c_at_any_moment_leaves_the_model_and_its_other_callers_whole(task):
    script = """
def check():
    assert model(text).row() == expected.row()

def other():
    while interrupted < 1000:
        check()
    finished.append(True)

signal.signal(signal.SIGALRM, signal.default_int_handler)
rng, interrupted, finished = random.Random(0), 0, []
(thread := threading.Thread(target=other)).start()
while interrupted < 2000:
    try:
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 0.002))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            model.forget()
            check()
        time.sleep(0.1)
    except KeyboardInterrupt:
        interrupted += 1
thread.join()
check()
assert finished and not model._batcher.backend._pool._state.running()
model.close()
print("done")
"""
    succeeds(script, task)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system can't fork")
def test_a_child_forked_in_mid_batch_shares_the_weights_and_has_helpers_of_its_own():
    succeeds("""
def busy():
    while True:
        model(text)

threading.Thread(target=busy, daemon=True).start()
backend = model._batcher.backend
for _ in range(20):
    if not os.fork():
        signal.alarm(60)
        os._exit(not (model(text) == expected and model._batcher.backend is backend and threading.active_count() == 3))
    assert os.wait()[1] == 0
print("done")
""")


def test_it_works_where_no_thread_can_start():
    succeeds("""
def refuse(_):
    raise RuntimeError("can't start new thread")

threading.Thread.start = refuse
assert tachygraph.load("demo", task="entities", device="cpu")(text) == expected
print("done")
""")
