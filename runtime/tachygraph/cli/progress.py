"""The progress bar on standard error."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tachygraph.corpus.journal import Tally
from tachygraph.formats.display import count

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY_SECONDS = 0.5


class Bar:
    """A progress bar that appears on a terminal once a run has lasted a moment, and is erased at the end."""

    def __init__(self) -> None:
        self._progress: Progress | None = None
        self._lock = threading.RLock()
        self._expected: Callable[[], float | None] = lambda: None
        self._state: dict[str, object] = {"description": "starting"}
        self._hidden_at = 0.0

    @contextmanager
    def shown(self, expected: Callable[[], float | None]) -> Iterator[None]:
        """Show the bar while the block runs. `expected` estimates the total number of documents."""
        if not sys.stderr.isatty():
            yield
            return
        self._expected, self._hidden_at, over = expected, time.monotonic(), threading.Event()
        drawer = threading.Thread(target=self._draw, args=(over,), daemon=True)
        handlers = list(logging.getLogger("tachygraph").handlers)
        for handler in handlers:
            handler.addFilter(self._hide)
        drawer.start()
        try:
            yield
        finally:
            over.set()
            drawer.join()
            self._hide()
            for handler in handlers:
                handler.removeFilter(self._hide)

    def update(self, tally: Tally) -> None:
        done = count(tally.documents, "document", "documents") + (f", {tally.failures:,} bad" if tally.failures else "")
        expected = self._expected()
        self._state = {"description": done}
        if expected:  # Rich gets a fraction, because it forgets the speed whenever the total changes.
            self._state |= {"total": 1, "completed": min(0.99, tally.documents / expected)}

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hide the bar while the block writes results to the same terminal."""
        with self._lock:
            self._hide()
            yield

    def _hide(self, _: object = None) -> bool:
        with self._lock:
            self._hidden_at = time.monotonic()
            if self._progress and self._progress.live.is_started:
                self._progress.stop()
        return True

    def _draw(self, over: threading.Event) -> None:
        while not over.wait(0.15):
            with self._lock:
                if time.monotonic() - self._hidden_at > _DELAY_SECONDS:
                    self._progress = self._progress or _new_progress()
                    self._progress.update(self._progress.task_ids[0], **self._state)  # type: ignore[arg-type]
                    self._progress.start()
                    self._progress.refresh()


def _new_progress() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        "{task.description}",
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=None)
    return bar
