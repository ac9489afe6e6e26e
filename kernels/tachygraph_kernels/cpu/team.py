"""Sharing the cores between the jobs that are running.

The thread that brings a job leads it. Helpers join while there are fewer leaders than cores, and give way when
another leader comes. So a corpus keeps each core on its own batch, and a lone text gets them all. A leader finishes
its job even if no helper ever comes, and idle helpers sleep.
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
from tachygraph_kernels.rows import Array

_LINE = 64
_STALL_SECONDS = 1e-4


def aligned(nbytes: int) -> Array:
    """Uninitialised bytes that begin on a cache line."""
    block = np.empty(nbytes + _LINE, np.uint8)
    return block[-block.ctypes.data % _LINE :][:nbytes]


class Job:
    """A table of steps for up to `seats` threads. It keeps alive the `memory` that they point at."""

    def __init__(self, table: Array, memory: object, *, seats: int, scratch: int) -> None:
        self.seats, self._memory = seats, (table, memory)
        self.helpers: dict[int, int] = {}
        """The rank of the helper in each seat. Seat 0 is the leader's."""
        self._scratch_bytes, self._scratch = scratch, dict[int, Array]()
        tickets, done = 2 * _LINE, (2 + seats) * _LINE
        self._shared = np.zeros(done // 8 + len(table), np.int64)
        self._address = start = self._shared.ctypes.data
        record = steps.Job(0, 0, table.ctypes.data, len(table), start + done, seats, start + tickets)
        self._shared[: len(record)] = list(record)

    @property
    def stopped(self) -> bool:
        return bool(self._shared[0])

    def stop(self) -> None:
        self._shared[0] = 1

    def advance(self, work: Work, seat: int, leaders: Array, most_leaders: int) -> None:
        """Work for a fraction of a second, or until there are more leaders than this thread may work beside."""
        if seat not in self._scratch:
            self._scratch[seat] = aligned(_LINE + self._scratch_bytes)
            self._scratch[seat][:_LINE] = 0
        outcome = work(self._address, seat, self._scratch[seat].ctypes.data, leaders.ctypes.data, most_leaders)
        if outcome == steps.FINISHED:
            self.stop()
        elif outcome == steps.STALLED:
            time.sleep(_STALL_SECONDS)


class _Crew:
    """What one process's helpers share. It has no lock, which Ctrl-C or a fork could leave held."""

    def __init__(self, work: Work, threads: int) -> None:
        self.work, self.threads, self.process = work, threads, os.getpid()
        self.jobs: set[Job] = set()
        self.leaders = np.zeros(1, np.int64)
        self.bells: dict[int, SimpleQueue[bool]] = {}

    def running(self) -> list[Job]:
        jobs = list(self.jobs)
        self.jobs.difference_update([job for job in jobs if job.stopped])
        return [job for job in jobs if not job.stopped]

    def regroup(self) -> None:
        """Publish the number of leaders, and wake the helpers that have both a core and a seat."""
        while len(jobs := self.running()) != self.leaders[0]:  # Another thread may publish a count that is older.
            self.leaders[0] = len(jobs)
        for rank in range(1, min(self.threads, sum(job.seats for job in jobs)) - len(jobs) + 1):
            bell: SimpleQueue[bool] = SimpleQueue()
            if self.bells.setdefault(rank, bell) is bell:
                with suppress(RuntimeError):  # A container may allow no more threads.
                    threading.Thread(target=self._help, args=(rank, bell), name="tachygraph-cpu", daemon=True).start()
            if self.bells[rank].empty():
                self.bells[rank].put(True)

    def dismiss(self) -> None:
        for bell in list(self.bells.values()):
            bell.put(False)

    def _help(self, rank: int, bell: SimpleQueue[bool]) -> None:
        while bell.get():
            while self._take_seat(rank):
                pass

    def _take_seat(self, rank: int) -> bool:
        """Work a while on the job that has the fewest helpers. Returns whether there may be more to do."""
        jobs = self.running()
        job = min(
            (job for job in jobs if len(job.helpers) + 1 < job.seats), key=lambda job: len(job.helpers), default=None
        )
        if not job or max(len(jobs), self.leaders[0]) + rank > self.threads:
            return False
        if seat := next((seat for seat in range(1, job.seats) if job.helpers.setdefault(seat, rank) == rank), 0):
            job.advance(self.work, seat, self.leaders, self.threads - rank)
            del job.helpers[seat]
        return True


class Team:
    """Runs jobs on at most `threads` cores, provided that at most so many threads call it at once."""

    def __init__(self, work: Work, threads: int) -> None:
        self.threads = threads
        self._hire(work)

    def _hire(self, work: Work) -> None:
        self._crew = _Crew(work, self.threads)
        self.close = weakref.finalize(self, self._crew.dismiss)

    def run(self, job: Job) -> None:
        if self._crew.process != os.getpid():  # The helpers stayed in the parent.
            self._hire(self._crew.work)
        crew = self._crew
        try:
            crew.jobs.add(job)
            crew.regroup()
            while not job.stopped:
                job.advance(crew.work, 0, crew.leaders, sys.maxsize)
            crew.regroup()
        except BaseException:
            job.stop()
            crew.regroup()
            raise
