"""Worker processes parse and annotate XML, which would otherwise keep the model waiting."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import TypeVar

from tachygraph.errors import TachygraphError
from tachygraph.scheduler import groups

T = TypeVar("T")
R = TypeVar("R")

_MAX_PROCESSES = 8
WORTHWHILE_BYTES = 1 << 20
"""Less XML than this is parsed in the main process, in less time than a worker takes to start."""
_BATCH_BYTES = 128 << 10
_PENDING_BYTES = 32 << 20
"""With more XML than this under way, no further file is begun, so that large files don't add up in memory."""


class Workers:
    """A pool of processes that starts on first use. Where none would pay, jobs run in the calling thread."""

    def __init__(self, weights: Sequence[int], cores: int) -> None:
        """Choose the number of processes for XML files of these sizes in bytes."""
        count = min(cores, _MAX_PROCESSES, len(weights))
        self._count = count if count > 1 and sum(weights) > WORTHWHILE_BYTES else 0
        self._pool: Executor | None = None

    def map(self, function: Callable[[T], R], jobs: Iterable[T], size: Callable[[T], int]) -> Iterator[R]:
        """Apply `function` to each job, and yield the results in order. `size` gives a job's weight in bytes."""
        if not self._count:
            yield from map(function, jobs)
            return
        pending: deque[tuple[Future[list[R]], int]] = deque()
        try:
            for batch in groups(jobs, lambda job: size(job) / _BATCH_BYTES):
                pending.append((self._started().submit(_apply, function, batch), sum(map(size, batch))))
                while pending and (
                    len(pending) > 4 * self._count
                    or pending[0][0].done()
                    or sum(weight for _, weight in pending) > _PENDING_BYTES
                ):
                    yield from pending.popleft()[0].result()
            while pending:
                yield from pending.popleft()[0].result()
        except BrokenExecutor as error:
            raise TachygraphError("a process that reads or writes XML was killed, perhaps for memory") from error

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _started(self) -> Executor:
        if self._pool is None:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            # A fork would copy the locks of the model's threads and its CUDA context.
            self._pool = ProcessPoolExecutor(self._count, get_context("spawn"), _follow_parent)
        return self._pool


def _apply(function: Callable[[T], R], jobs: list[T]) -> list[R]:
    return [function(job) for job in jobs]


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    from multiprocessing import parent_process

    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
