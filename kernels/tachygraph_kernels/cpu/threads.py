"""Share the CPU's cores between the jobs that are running.

The thread that submits a job works on it too, and is its caller. Helper threads join in while there are fewer callers
than cores, and yield when another caller arrives. So a corpus keeps each core on its own batch, and a single text gets
all the cores. A caller finishes its job even if no helper ever comes, and idle helpers sleep.
"""

import os
import sys
import threading
import time
import weakref
from contextlib import suppress
from queue import SimpleQueue

import numpy as np

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.library import Work
from tachygraph_kernels.cpu.steps import CACHE_LINE
from tachygraph_kernels.rows import Array

_STALL_SECONDS = 1e-4


def aligned(nbytes: int) -> Array:
    """Allocate uninitialised bytes that begin on a cache line."""
    block = np.empty(nbytes + CACHE_LINE, np.uint8)
    return block[-block.ctypes.data % CACHE_LINE :][:nbytes]


class CpuJob:
    """A job is a table of steps for up to `slots` threads. It keeps alive the `memory` that the steps point at."""

    def __init__(self, table: Array, memory: object, *, slots: int, scratch: int) -> None:
        self.slots, self._memory = slots, (table, memory)
        self.helpers: dict[int, int] = {}
        """This maps each occupied slot to its helper's rank. Slot 0 belongs to the caller."""
        self._scratch_bytes, self._scratch = scratch, dict[int, Array]()
        tickets, done = 2 * CACHE_LINE, (2 + slots) * CACHE_LINE
        self._shared = np.zeros(done // 8 + len(table), np.int64)
        self._address = start = self._shared.ctypes.data
        record = steps.JobState(0, 0, table.ctypes.data, len(table), start + done, slots, start + tickets)
        self._shared[: len(record)] = list(record)

    @property
    def stopped(self) -> bool:
        return bool(self._shared[0])

    def stop(self) -> None:
        self._shared[0] = 1

    def advance(self, work: Work, slot: int, callers: Array, max_callers: int) -> None:
        """Work from `slot` for a fraction of a second, or until the count in `callers` exceeds `max_callers`."""
        if slot not in self._scratch:
            self._scratch[slot] = aligned(CACHE_LINE + self._scratch_bytes)
            self._scratch[slot][:CACHE_LINE] = 0
        outcome = work(self._address, slot, self._scratch[slot].ctypes.data, callers.ctypes.data, max_callers)
        if outcome == steps.FINISHED:
            self.stop()
        elif outcome == steps.STALLED:
            time.sleep(_STALL_SECONDS)


class _PoolState:
    """The helper threads of one process share this state. It has no lock, which Ctrl-C or a fork could leave held."""

    def __init__(self, work: Work, threads: int) -> None:
        self.work, self.threads, self.process = work, threads, os.getpid()
        self.jobs: set[CpuJob] = set()
        self.callers = np.zeros(1, np.int64)
        self.wakeups: dict[int, SimpleQueue[bool]] = {}

    def running(self) -> list[CpuJob]:
        jobs = list(self.jobs)
        self.jobs.difference_update([job for job in jobs if job.stopped])
        return [job for job in jobs if not job.stopped]

    def rebalance(self) -> None:
        """Publish the number of callers, and wake the helpers for which there is both a core and a slot."""
        # The loop repeats because another thread may publish an older count.
        while len(jobs := self.running()) != self.callers[0]:
            self.callers[0] = len(jobs)
        for rank in range(1, min(self.threads, sum(job.slots for job in jobs)) - len(jobs) + 1):
            wakeup: SimpleQueue[bool] = SimpleQueue()
            if self.wakeups.setdefault(rank, wakeup) is wakeup:
                with suppress(RuntimeError):  # A container may allow no more threads.
                    threading.Thread(target=self._help, args=(rank, wakeup), name="tachygraph-cpu", daemon=True).start()
            if self.wakeups[rank].empty():
                self.wakeups[rank].put(True)

    def shut_down(self) -> None:
        for wakeup in list(self.wakeups.values()):
            wakeup.put(False)

    def _help(self, rank: int, wakeup: SimpleQueue[bool]) -> None:
        while wakeup.get():
            while self._take_slot(rank):
                pass

    def _take_slot(self, rank: int) -> bool:
        """Work for a while on the job that has the fewest helpers, and return whether there may be more to do."""
        jobs = self.running()
        job = min(
            (job for job in jobs if len(job.helpers) + 1 < job.slots), key=lambda job: len(job.helpers), default=None
        )
        if not job or max(len(jobs), self.callers[0]) + rank > self.threads:
            return False
        if slot := next((slot for slot in range(1, job.slots) if job.helpers.setdefault(slot, rank) == rank), 0):
            job.advance(self.work, slot, self.callers, self.threads - rank)
            del job.helpers[slot]
        return True


class ThreadPool:
    """The pool runs jobs on at most `threads` cores, provided that no more than `threads` threads call it at once."""

    def __init__(self, work: Work, threads: int) -> None:
        self.threads = threads
        self._start(work)

    def _start(self, work: Work) -> None:
        self._state = _PoolState(work, self.threads)
        self.close = weakref.finalize(self, self._state.shut_down)

    def run(self, job: CpuJob) -> None:
        if self._state.process != os.getpid():  # A fork leaves the helper threads in the parent.
            self._start(self._state.work)
        state = self._state
        try:
            state.jobs.add(job)
            state.rebalance()
            while not job.stopped:
                job.advance(state.work, 0, state.callers, sys.maxsize)
            state.rebalance()
        except BaseException:
            job.stop()
            state.rebalance()
            raise
