"""From the event loop to the threads that run calls. Fairness between those threads is the batcher's job."""

import asyncio
import time
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from weakref import WeakValueDictionary

from tachygraph.batcher import Job
from tachygraph.errors import CancelledError
from tachygraph.model import Model
from tachygraph.server.calls import Call, Reply
from tachygraph.server.config import MIB

_TURNS = ((MIB // 4, None), (MIB // 2, 64), (MIB, 32), (4 * MIB, 8), (16 * MIB, 2), (float("inf"), 1))
"""Calls that need up to so much memory, and how many of them run at once on one model."""
_CHARACTERS_PER_TOKEN = 4
_HEAVY_BUNDLE = 32 * MIB

_Outcome = Reply | Exception


@dataclass(eq=False, slots=True)
class _Group:
    """Calls that go through the model together."""

    calls: list[Call] = field(default_factory=list)
    futures: list[asyncio.Future[_Outcome]] = field(default_factory=list)
    job: Job = field(default_factory=Job)
    characters: int = 0
    abandoned: set[Call] = field(default_factory=set)
    opened: float = field(default_factory=time.perf_counter)


class Dispatcher:
    """Used from one event loop at a time.

    Short calls that arrive in the same turn of the loop are tokenized and decoded together. That turn takes
    microseconds on an idle server and grows with the load, so groups form exactly when Python is the limit.
    """

    def __init__(self, models: Mapping[str, Model], threads: int) -> None:
        self._room = {name: _room(model) for name, model in models.items()}
        self._pool = ThreadPoolExecutor(threads, "tachygraph-serve")
        self._open: dict[Hashable, _Group] = {}
        self._turns: WeakValueDictionary[tuple[str, int], asyncio.Semaphore] = WeakValueDictionary()
        """Kept only while in use, as a semaphore belongs to one loop and an application may be started again."""

    def turn(self, call: Call) -> AbstractAsyncContextManager[None]:
        """Bounds the memory in use. A call waits only for others of its size, never for larger ones."""
        memory = call.memory
        at_once = next(count for size, count in _TURNS if memory <= size)
        if at_once is None:
            return nullcontext()
        return self._turns.setdefault((call.name, at_once), asyncio.Semaphore(at_once))

    async def run(self, call: Call) -> Reply:
        """If cancelled, it stops the work before the next batch, and returns only then."""
        loop = asyncio.get_running_loop()
        group, future = self._join(call, loop), loop.create_future()
        group.calls.append(call)
        group.futures.append(future)
        group.characters += call.characters
        try:
            outcome = await future
        except asyncio.CancelledError:
            group.abandoned.add(call)
            group.job.cancelled = len(group.abandoned) == len(group.calls)
            if future.cancelled() and group.futures:
                # The call's memory is in use until its thread lets go, so its place in the queue must be too.
                group.futures[group.calls.index(call)] = stopped = loop.create_future()
                await stopped
            raise
        if isinstance(outcome, Exception):
            try:
                raise outcome
            finally:
                del outcome, future  # a cycle through this frame would keep the texts until the next collection
        return outcome

    def _join(self, call: Call, loop: asyncio.AbstractEventLoop) -> _Group:
        room = self._room[call.name]
        key = (call.name, *call.options.items()) if call.characters <= room // 2 else call
        group = self._open.get(key)
        if group is None or group.characters + call.characters > room:
            group = self._open[key] = _Group()
            loop.call_soon(self._start, key, group, loop)
        return group

    def _start(self, key: Hashable, group: _Group, loop: asyncio.AbstractEventLoop) -> None:
        if self._open.get(key) is group:
            del self._open[key]
        group.job.cancelled = len(group.abandoned) == len(group.calls)
        self._pool.submit(lambda: loop.call_soon_threadsafe(_deliver, group, _work(group)))


def _room(model: Model) -> int:
    """The characters in a group: about one batch, so that nobody waits long for a neighbour."""
    # A search's length can't be foreseen. Beside a heavy network on a CPU, Python costs nothing, and calls that stay
    # apart fill batches better, as each can leave when it is done.
    size = sum(file["bytes"] for file in model.bundle.manifest.files.values())
    if model.task == "restore" or (model.device == "cpu" and size > _HEAVY_BUNDLE):
        return 0
    return model.limits.tokens * _CHARACTERS_PER_TOKEN


def _work(group: _Group) -> list[_Outcome]:
    group.job.queue += time.perf_counter() - group.opened
    outcomes = _answer(group.calls, group.job)
    for call in group.calls:
        call.job = group.job
    return outcomes


def _answer(calls: list[Call], job: Job) -> list[_Outcome]:
    try:
        if job.cancelled:
            raise CancelledError("the job was cancelled")
        results = iter(calls[0].model.run([text for call in calls for text in call.texts], job, **calls[0].options))
    except Exception as error:
        if len(calls) == 1 or isinstance(error, CancelledError):
            return [error] * len(calls)
        return [_answer([call], job)[0] for call in calls]  # so that only the cause fails
    return [_render(call, list(islice(results, len(call.texts)))) for call in calls]


def _render(call: Call, results: list[object]) -> _Outcome:
    try:
        return call.reply(results)
    except Exception as error:
        return error


def _deliver(group: _Group, outcomes: list[_Outcome]) -> None:
    for future, outcome in zip(group.futures, outcomes, strict=True):
        if not future.done():
            future.set_result(outcome)
    group.futures.clear()
    outcomes.clear()
