"""A loaded model: texts in, results out."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from typing import Any, Self

from tachygraph import backends
from tachygraph.backends.base import Backend, Settings
from tachygraph.batcher import Batcher, Job
from tachygraph.bundle import Bundle
from tachygraph.errors import BackendError, CancelledError, DocumentError, UsageError
from tachygraph.forks import Reopened, after_fork
from tachygraph.options import check_range
from tachygraph.sources import Source, find_bundle
from tachygraph.tasks import TASKS, task_class
from tachygraph.tasks.base import Text
from tachygraph.tasks.estimate import Estimate
from tachygraph.unicode import check_marks
from tachygraph_kernels.rows import Outputs, Rows

MAX_CHARACTERS = 50_000_000
"""Of one document."""
MAX_BATCH_TOKENS = 1 << 20
_GROUP_DOCUMENTS = 4096
_RAMP = 8
"""The first group of a pipe is this many times smaller than a full one."""
_SPARE_WORKERS = 2
"""While one group is on each lane of the device, one more is being tokenized and one decoded."""
_HUNG_SECONDS = 120
_SAMPLE = "ab\ncd"
"""Every task sends this text through its network."""


class Model:
    """Made by `tachygraph.load`. Safe to share between threads, whose texts then share batches."""

    def __init__(self, bundle: Bundle, backend: Backend, settings: Settings, *, task_type: Any = None) -> None:
        self.bundle = bundle
        self.task = bundle.manifest.task
        self.backend = backend.name
        self.device = settings.device
        self.precision = settings.precision
        self.limits = backend.limits
        self.workers = backend.limits.lanes + _SPARE_WORKERS
        """So many calling threads keep the device busy."""
        self._batcher = Batcher(backend, bundle.manifest.signature)
        self._task = (task_type or task_class(self.task))(bundle, backend.limits)
        self._settings = settings
        after_fork(self._reopen)

    def __call__(self, text: Text, **options: Any) -> Any:
        """The result for one text."""
        (result,) = self._run([text], self.options(**options), Job())
        if isinstance(result, DocumentError):
            raise result
        return result

    def pipe(self, texts: Iterable[Text], *, return_errors: bool = False, **options: Any) -> Iterator[Any]:
        """Results in order, reading `texts` only a little ahead.

        A text that can't be run raises its DocumentError when its turn comes, or yields it with `return_errors`.
        """
        if isinstance(texts, str):
            raise UsageError("pipe takes many texts; call the model itself for one")
        return self._pipe(texts, self.options(**options), return_errors)

    def run(self, texts: Iterable[Text], job: Job, **options: Any) -> list[Any]:
        """A result or a DocumentError for each text, computed in this thread, for callers with threads of their own."""
        parsed = self.options(**options)
        return [result for group in self._groups(texts, ramp=False) for result in self._run(group, parsed, job)]

    def estimate(self, texts: Sequence[Text], **options: Any) -> Estimate:
        """What the texts would cost in work, memory and output, without running them."""
        return self._task.estimate(texts, self.options(**options))

    def revise(self, estimate: Estimate, texts: Sequence[Text], results: Sequence[Any]) -> Estimate:
        """The estimate of these texts, corrected by their results."""
        return self._task.revise(estimate, texts, results)

    def check_health(self) -> None:
        """Raise an error if the model can no longer answer. Unless it is visibly at work, it runs a short text."""
        busy = self._batcher.busy_seconds()
        if self._batcher.closed:
            raise CancelledError("the model is closed")
        if busy is None or self._batcher.failed:
            self(_SAMPLE)
        elif busy > _HUNG_SECONDS:
            raise BackendError(f"a batch has been running for {busy:.0f} seconds")

    def forward(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        """The network alone."""
        return self._batcher.run(rows, outputs, Job())

    def options(self, **options: Any) -> Any:
        """The task's options, checked."""
        kind = TASKS[self.task].options
        if options and (unknown := options.keys() - {field.name for field in fields(kind)}):
            raise UsageError(f"{self.task} has no option {', '.join(sorted(unknown))}")
        return kind(**options)

    def forget(self) -> None:
        """Drop what was cached from earlier texts."""
        self._task.forget()

    def close(self) -> None:
        self._batcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self.bundle.name}: {self.task}, {self.backend} on {self.device}, {self.precision}>"

    def _reopen(self) -> None:
        """In a forked child, where the locks that other threads held would never be released."""
        if not self._batcher.closed:
            backend = self._batcher.backend
            if not backends.BACKENDS[backend.name].survives_fork:
                backend = Reopened(backend, self._settings)
            self._batcher = Batcher(backend, self.bundle.manifest.signature)
            self.forget()

    def _pipe(self, texts: Iterable[Text], options: Any, return_errors: bool) -> Iterator[Any]:
        job, workers = Job(), self.workers
        pending: deque[Future[list[Any]]] = deque()

        def drain(keep: int) -> Iterator[Any]:
            while pending and (len(pending) > keep or pending[0].done()):
                for result in pending.popleft().result():
                    if isinstance(result, DocumentError) and not return_errors:
                        raise result
                    yield result

        pool = ThreadPoolExecutor(workers, "tachygraph")
        try:
            groups = self._groups(texts, ramp=True)
            while True:
                try:
                    group = next(groups, None)
                except Exception:  # the caller's iterator failed: what it gave before is not lost
                    yield from drain(0)
                    raise
                if group is None:
                    break
                pending.append(pool.submit(self._run, group, options, job))
                yield from drain(workers)
            yield from drain(0)
        finally:
            job.cancelled = True
            pool.shutdown(wait=False, cancel_futures=True)

    def _groups(self, texts: Iterable[Text], *, ramp: bool) -> Iterator[list[Text]]:
        """With `ramp`, the first groups are small, so that the device and the first results start early."""
        full = self._task.group_characters
        budget, size = full // _RAMP if ramp and not self._task.steps else full, 0
        group: list[Text] = []
        try:
            for text in texts:
                group.append(text)
                size += len(text) if isinstance(text, str) else _size(text)
                if size >= budget or len(group) * full >= _GROUP_DOCUMENTS * budget:
                    ready, group, size, budget = group, [], 0, min(full, 2 * budget)
                    yield ready
        except Exception:
            if group:
                yield group
            raise
        if group:
            yield group

    def _run(self, texts: Sequence[Text], options: Any, job: Job) -> list[Any]:
        began: float | None = time.perf_counter()

        def forward(rows: Rows, outputs: tuple[str, ...]) -> Outputs:
            nonlocal began
            if began is not None:
                job.tokenizing += time.perf_counter() - began
                began = None
            return self._batcher.run(rows, outputs, job)

        job.returns = self._task.steps
        try:
            for text in texts:
                self._check(text)
            return list(self._task.run(texts, forward, options))
        except DocumentError as error:
            if len(texts) == 1:
                return [DocumentError(*error.args)]  # without the traceback, which holds the whole group
        finally:
            if job.returns:
                self._batcher.leave(job)
        half = len(texts) // 2
        return self._run(texts[:half], options, job) + self._run(texts[half:], options, job)

    def _check(self, text: object) -> None:
        if self._task.takes_pieces and isinstance(text, list | tuple):
            try:
                text = " ".join(text)
            except TypeError as error:
                raise DocumentError(f"{self.task} takes a list of strings only: {error}") from None
        if not isinstance(text, str):
            pieces = " or a list of strings" if self._task.takes_pieces else ""
            raise DocumentError(f"{self.task} takes a string{pieces}, not {type(text).__name__}")
        if len(text) > MAX_CHARACTERS:
            raise DocumentError(f"the text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
        try:
            text.encode("utf-16")
        except UnicodeEncodeError as error:
            code = ord(text[error.start])
            raise DocumentError(f"the text has a lone surrogate, U+{code:04X}, at character {error.start}") from None
        check_marks(text)


def _size(text: Any) -> int:
    with suppress(TypeError):  # what is neither a text nor its pieces is refused when it is run
        return len(text) + (sum(map(len, text)) if isinstance(text, list | tuple) else 0)
    return 0


def load(
    model: Source | Bundle | None = None,
    *,
    task: str | None = None,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    batch_tokens: int | None = None,
    trust_remote_code: bool = False,
) -> Model:
    """Load a bundle, a checkpoint (exported once into the cache), or with `task` its "demo" or published model."""
    wishes: dict[str, Any] = {"device": device, "backend": backend, "precision": precision, "threads": threads}
    if batch_tokens is not None:
        check_range("batch_tokens", batch_tokens, 1, MAX_BATCH_TOKENS)
    backends.candidates({"cpu": 1, "cuda": 1}, **wishes)  # a wrong device is reported before a long export
    bundle = find_bundle(model, task, trust_remote_code=trust_remote_code)
    defaults = task_class(bundle.manifest.task).batch_tokens
    budgets = {place: batch_tokens or default for place, default in defaults.items()}
    return Model(bundle, *backends.choose(bundle, backends.candidates(budgets, **wishes)))
