"""The one batcher: rows from any number of threads share a backend fairly.

It has no thread of its own. The caller whose turn it is runs the batch, and takes along the rows of others that
are waiting, so a lone request waits for nothing.

Ctrl-C can land between any two statements. So threads wait on queues, which are written in C, and one step that is
safe to repeat takes back all that a request holds.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

import numpy as np

from tachygraph.backends.base import Backend, Limits
from tachygraph.errors import CancelledError, DocumentError
from tachygraph_kernels.rows import Array, Outputs, Rows, Signature, concatenate, offsets_of

_PATIENCE = 0.5
"""Of a batch's time: the longest that the next waits for its jobs to come back."""


@dataclass(eq=False, slots=True)
class Job:
    """One caller's work: a handle to cancel it, and where its time went, in seconds."""

    cancelled: bool = False
    """Set it from any thread. The job stops before its next batch."""
    tokenizing: float = 0.0
    queue: float = 0.0
    inference: float = 0.0
    turn: int = 0
    """The scheduler's clock, in tokens, at which this job's last batch is due."""
    returns: bool = False
    """It sends its rows a few steps at a time, and calls `Batcher.leave` after the last."""


def cut(lengths: Array, limits: Limits) -> Iterator[Array]:
    """The rows of each batch. For a padding backend they are sorted, and cut where padding costs more than a call."""
    order = np.arange(len(lengths)) if limits.packed else np.argsort(-lengths, kind="stable")
    bounds, first = offsets_of(lengths[order]), 0
    while first < len(order):
        cost = real = bounds[first + 1 : first + 1 + limits.rows] - bounds[first]
        if not limits.packed:
            cost = real[0] * np.arange(1, len(real) + 1)
        count = int(np.count_nonzero((cost <= limits.tokens) & (cost - real <= limits.overhead))) or 1
        yield order[first : first + count]
        first += count


@dataclass(slots=True)
class _Part:
    """Rows that fit one batch."""

    rows: Rows
    where: dict[str, Array | slice] | None
    """Its items' places in the request; None if it is the whole request."""
    longest: int
    tokens: int
    turn: int = 0
    alone: bool = False


@dataclass(eq=False, slots=True)
class _Request:
    rows: Rows
    names: tuple[str, ...]
    job: Job
    parts: deque[_Part]
    wake: SimpleQueue[None] = field(default_factory=SimpleQueue)
    """Its own, so that a change wakes only the threads that it concerns."""
    outputs: Outputs = field(default_factory=dict)
    leader: "_Request | None" = None
    """The request whose thread is running this one's first part."""
    seconds: float = 0.0
    led: float = 0.0
    """When it last began to lead a batch."""


class Batcher:
    def __init__(self, backend: Backend, signature: Signature) -> None:
        self.backend, self._signature, self._limits = backend, signature, backend.limits
        self._lock = threading.Lock()
        self._idle = threading.Condition(self._lock)
        self._requests: list[_Request] = []
        self._next: _Request | None = None
        self._leaders: set[_Request] = set()
        self._clock = 0
        # Unless the next batch waits for these, stepping jobs split into two halves that take turns at half the width.
        self._expected: set[Job] = set()
        self._expected_until = 0.0
        self.closed = False
        self.failed = False
        """The latest batch raised an error, or gave NaN."""

    def run(self, rows: Rows, names: tuple[str, ...], job: Job) -> Outputs:
        """The named outputs for all the rows, in their order. Blocks, and may be called from many threads."""
        began = time.perf_counter()
        request = _Request(rows, names, job, deque(self._split(rows)))
        if len(request.parts) != 1 or request.parts[0].where:
            for name in names:
                port = self._signature.outputs[name]
                request.outputs[name] = np.empty((rows.size(port.axis), *filter(None, [port.width])), port.dtype)
        try:
            with self._lock:
                # Fair queueing: a job's batches are due one after another, so a newcomer's goes ahead of a long tail.
                for part in request.parts:
                    part.turn = job.turn = max(job.turn, self._clock) + part.tokens
                self._requests.append(request)
                self._expected.discard(job)
                self._elect()
            while batch := self._await_turn(request):
                self._execute(batch)
            self._withdraw(request)
        except BaseException:  # Unlike `finally`, this also covers an interrupt during the withdrawal.
            self._withdraw(request)
            raise
        job.inference += request.seconds
        job.queue += time.perf_counter() - began - request.seconds
        for values in () if self._limits.checks_finite else request.outputs.values():
            if not np.isfinite(values).all():
                self.failed = True
                raise DocumentError("the network gave NaN or infinity; after an FP16 overflow, use precision fp32")
        return request.outputs

    def busy_seconds(self) -> float | None:
        """How long the oldest running batch has taken so far, or None if none is running."""
        with self._lock:
            return max((time.perf_counter() - leader.led for leader in self._leaders), default=None)

    def leave(self, job: Job) -> None:
        """A job that returns has sent its last rows."""
        with self._lock:
            self._expected.discard(job)
            self._elect()

    def close(self) -> None:
        """Cancel what waits, let running batches end, and close the backend."""
        with self._lock:
            already, self.closed = self.closed, True
            self._elect()
            self._idle.wait_for(lambda: not self._leaders)
        if not already:
            self.backend.close()

    def _withdraw(self, request: _Request) -> None:
        with self._lock:
            self._release(request)
            self._requests = [each for each in self._requests if each is not request]
            self._elect()

    def _release(self, leader: _Request) -> None:
        """Free the leader's lane, and the requests of its batch."""
        for each in self._requests:
            if each.leader is leader:
                each.leader = None
        self._leaders.discard(leader)

    def _split(self, rows: Rows) -> Iterator[_Part]:
        if len(rows) == 1:
            yield _Part(rows, None, int(rows.lengths[0]), int(rows.lengths[0]))
            return
        for which in cut(rows.lengths, self._limits):
            part, where = (rows, None) if len(which) == len(rows) else self._signature.take(rows, which)
            yield _Part(part, where, int(part.lengths.max()), int(part.lengths.sum()))

    def _waiting(self) -> list[_Request]:
        waiting = [each for each in self._requests if each.parts and not each.leader and not each.job.cancelled]
        return sorted(waiting, key=lambda each: each.parts[0].turn) if len(waiting) > 1 else waiting

    def _elect(self) -> None:
        waiting = self._waiting() if len(self._leaders) < self._limits.lanes else None
        self._next = waiting[0] if waiting else None
        for each in self._requests:
            concerned = each is self._next or not each.parts or each.job.cancelled or self.closed
            if concerned and not each.leader and each.wake.empty():
                each.wake.put(None)
        if self.closed:
            self._idle.notify_all()

    def _await_turn(self, request: _Request) -> list[_Request]:
        """The requests whose first parts make the next batch, led by this one; none when it is finished."""
        while True:
            patience = None
            with self._lock:
                if not request.leader:
                    if request.job.cancelled or self.closed:
                        raise CancelledError("the model is closed" if self.closed else "the job was cancelled")
                    if not request.parts:
                        return []
                    if self._next is request:
                        patience = self._expected_until - time.perf_counter() if self._expected else 0
                        if patience <= 0:
                            return self._lead(request)
            with suppress(Empty):
                request.wake.get(timeout=patience)

    def _lead(self, leader: _Request) -> list[_Request]:
        batch = self._gather(leader)
        for each in batch:
            each.leader = leader
        self._clock = max(self._clock, leader.parts[0].turn)
        leader.led = time.perf_counter()
        self._leaders.add(leader)
        self._elect()
        return batch

    def _gather(self, leader: _Request) -> list[_Request]:
        limits, lead, batch = self._limits, leader.parts[0], [leader]
        if lead.alone or len(self._requests) == 1:
            return batch
        count, longest, tokens = len(lead.rows), lead.longest, lead.tokens
        others = [each for each in self._waiting() if each is not leader and each.names == leader.names]
        if not limits.packed:
            others.sort(key=lambda each: abs(each.parts[0].longest - lead.longest))
        for other in others:
            part = other.parts[0]
            grown = count + len(part.rows), max(longest, part.longest), tokens + part.tokens
            cost = grown[2] if limits.packed else grown[0] * grown[1]
            fits = grown[0] <= limits.rows and cost <= limits.tokens and cost - grown[2] <= limits.overhead
            if fits and not part.alone and part.rows.inputs.keys() == lead.rows.inputs.keys():
                batch.append(other)
                count, longest, tokens = grown
        return batch

    def _execute(self, batch: list[_Request]) -> None:
        parts = [request.parts[0] for request in batch]
        began = time.perf_counter()
        try:
            outputs = self.backend.run(concatenate([part.rows for part in parts]), batch[0].names)
            for name, values in outputs.items():
                axis, first = self._signature.outputs[name].axis, 0
                for request, part in zip(batch, parts, strict=True):
                    own = values if len(batch) == 1 else values[first : first + part.rows.size(axis)]
                    first += len(own)
                    if part.where:
                        request.outputs[name][part.where[axis]] = own
                    else:
                        request.outputs[name] = own
            for request in batch:
                request.parts.popleft()
            self.failed = False
        except Exception:
            self.failed = True
            if len(batch) == 1:
                raise
            for part in parts:  # each runs again by itself, so that only the cause fails
                part.alone = True
        finally:
            ended = time.perf_counter()
            with self._lock:
                for request in batch:
                    request.seconds += ended - began
                self._expected = {request.job for request in batch if request.job.returns and not request.parts}
                self._expected_until = ended + _PATIENCE * (ended - began)
                self._release(batch[0])
                self._elect()
