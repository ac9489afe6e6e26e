"""One system's measurements, in its own process."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from tachygraph.errors import DeviceMemoryError, TachygraphError
from tachygraph.results import Embeddings
from tachygraph_bench import hardware, timing
from tachygraph_bench.contenders import Contender, Ours, Rival, UnfitError
from tachygraph_bench.entrants import Entrant
from tachygraph_bench.plugin import Setup
from tachygraph_bench.tasks import plugin_for

MAX_SHORTS = 300
_KEPT = 16
"""Answers kept for checking, from a pass's start, and as many again from all over it."""
_CELL_SHARE = 0.25
"""Of the budget, for one cell of the grid."""


class Step(NamedTuple):
    measure: str
    batch: int | None = None
    length: int | None = None


@dataclass(frozen=True, kw_only=True)
class Work:
    setup: Setup
    entrant: Entrant
    steps: Sequence[Step]
    seconds: float
    batch_tokens: int | None
    inputs: dict[tuple[str, int | None], list[Any]]
    """Texts, by measure and length."""
    settled: frozenset[str] = frozenset()
    """The measures whose input an earlier system has cut to the budget."""
    forked: bool = False
    reopened: int = 0


@dataclass(kw_only=True)
class Outcome:
    """What a step gave."""

    fields: dict[str, Any]
    """Of its record."""
    texts: list[Any] = field(default_factory=list)
    """Those of one run; for latency, of all."""
    answers: list[tuple[Any, Any]] = field(default_factory=list)
    """Some of the timed texts, each with its answer."""
    outputs: dict[str, Any] | None = None
    """The network's, for the batch's last row."""
    alone: dict[str, Any] | None = None
    """Ours also runs that row alone."""


class Reopen(NamedTuple):
    """This process won't do: start another."""

    forked: bool


class Opened(NamedTuple):
    details: dict[str, Any]


class Absent(NamedTuple):
    reason: str


def work(job: Work) -> Iterator[Reopen | Absent | Opened | Outcome | bool]:
    """Says how opening went, then gives each step's Outcome, or False for one that this system does not do."""
    setup = job.setup
    os.environ["RAYON_NUM_THREADS"] = str(setup.threads)
    card = hardware.Card(setup.device) if setup.gpu else None
    idle, cached = card.used_mb() if card else None, _cached(setup)
    try:
        system = Ours(setup, job.entrant, job.batch_tokens) if job.entrant.backend else Rival(setup, job.entrant)
    except UnfitError as error:
        yield Reopen(forked=False) if job.forked and error.retry else Absent(str(error))
        return
    if job.steps and job.reopened < 2 and _cached(setup) != cached:  # an export would count as its memory
        yield Reopen(job.forked)
        return
    gc.collect()
    gc.freeze()  # or a collection, in the midst of a timed call, walks all that torch and transformers imported
    yield Opened(system.details())
    timer = _Timer(job, system)
    for step in job.steps:
        try:
            outcome = getattr(timer, step.measure)(step)
        except Exception as error:
            if not isinstance(error, DeviceMemoryError | MemoryError) and type(error).__name__ != "OutOfMemoryError":
                raise
            outcome = Outcome(fields={"status": "out of memory"})
        if outcome and "status" not in outcome.fields and step.measure not in ("error", "parity"):
            used = card.used_mb() if card else None
            outcome.fields["host_mb"] = hardware.peak_host_mb()
            outcome.fields["gpu_mb"] = None if used is None or idle is None else used - idle
        yield outcome or False
    system.close()


def _cached(setup: Setup) -> set[str]:
    return {path.name for path in setup.cache.glob("[!.]*")}


class _Timer:
    """A method for each measure."""

    def __init__(self, job: Work, system: Contender) -> None:
        self._job, self._system, self._gpu = job, system, job.setup.gpu
        self._slow = job.entrant.role == "authors"
        self._answers: list[tuple[Any, Any]] = []

    def parity(self, _: Step) -> Outcome | None:
        parity = self._system.parity()
        if parity is None:
            return None
        return Outcome(fields={"status": "ok" if parity.passed else "wrong", "details": asdict(parity)})

    def error(self, _: Step) -> Outcome | None:
        name = plugin_for(self._job.setup.task).logits
        return Outcome(fields={"error": self._system.error(name)}) if name else None

    def latency(self, step: Step) -> Outcome:
        texts, seconds = self._job.inputs[step.measure, None][:MAX_SHORTS], self._job.seconds
        limit = seconds / 2 if self._slow else np.inf if step.measure in self._job.settled else seconds / 3
        self._each(texts[-1:], 0)
        if self._gpu:  # it prepares each new shape on first sight, so it sees them all beforehand
            texts = texts[: len(self._each(texts, 1.5 * limit)[0])]
        self._system.forget()
        times, answers = self._each(texts, limit)
        return Outcome(fields=timing.percentiles(times), texts=texts[: len(times)], answers=answers[: _KEPT // 2])

    def corpus(self, step: Step) -> Outcome:
        texts, seconds = self._job.inputs[step.measure, None], self._job.seconds
        self._pass(timing.sample(texts, 256))
        if self._slow or step.measure not in self._job.settled:
            texts = timing.fit(texts, self._pilot, seconds / 3)
        if self._gpu:
            self._pass(texts)
        least = 1 if self._slow else 3 if self._gpu else 2
        times = timing.repeat(lambda: self._pass(texts), seconds, least=least, before=self._system.forget)
        fields = timing.percentiles(times) | {"p99_ms": None, "details": {"passes_ms": _milliseconds(times[:20])}}
        return Outcome(fields=fields, texts=texts, answers=self._answers)

    def text(self, step: Step) -> Outcome | None:
        """A cell of the grid, end to end. Every run has the same texts, and nothing cached from the run before."""
        batch, length = step.batch or 1, step.length or 1
        pieces = self._job.inputs[step.measure, length]
        if len(pieces) < batch:
            note = f"the corpus gives {len(pieces)} texts of this length"
            return None if self._job.entrant.role != "ours" else Outcome(fields={"status": "absent", "note": note})
        self._system.make_room(batch, length)
        fields = self._cell(lambda: self._pass(pieces[:batch]))
        return Outcome(fields=fields, texts=pieces[:batch], answers=self._answers[:2])

    def network(self, step: Step) -> Outcome | None:
        batch, length, setup = step.batch or 1, step.length or 1, self._job.setup
        drawn = plugin_for(setup.task).rows(setup, batch, length, np.random.default_rng([setup.seed, batch, length]))
        if drawn is None:
            note = "the model takes no such shape"
            return None if self._job.entrant.role != "ours" else Outcome(fields={"status": "absent", "note": note})
        self._system.make_room(batch, length)
        call = self._system.network(*drawn)
        if call is None:
            return None
        outputs: dict[str, Any] = {}
        fields = self._cell(lambda: outputs.update(call())) | {"units": batch * length}
        last, alone = self._system.last_row(drawn[0], outputs)
        return Outcome(fields=fields, outputs=last, alone=alone)

    def _cell(self, call: Callable[[], object]) -> dict[str, Any]:
        seconds, forget = self._job.seconds * _CELL_SHARE, self._system.forget
        timing.repeat(call, seconds / 4, least=3 if self._gpu else 1, before=forget)
        return timing.percentiles(timing.repeat(call, seconds, least=5 if self._gpu else 2, before=forget))

    def _pilot(self, texts: list[Any]) -> float:
        return min(timing.repeat(lambda: self._pass(texts), 0, least=1 + self._gpu, before=self._system.forget))

    def _pass(self, texts: Sequence[Any]) -> None:
        """Takes every answer, and keeps a few."""
        kept: dict[int, Any] = dict.fromkeys(_to_keep(len(texts)))
        count = 0
        for answer in self._system.run(texts):
            if count in kept:
                kept[count] = _detached(answer)
            count += 1
        if count != len(texts):
            raise TachygraphError(f"{count} answers for {len(texts)} texts")
        self._answers = [(texts[index], answer) for index, answer in kept.items()]

    def _each(self, texts: Sequence[Any], seconds: float) -> tuple[list[float], list[tuple[Any, Any]]]:
        """Texts one by one until the time is up: how long each took, and the first answers."""
        times: list[float] = []
        answers: list[tuple[Any, Any]] = []
        deadline = perf_counter() + seconds
        for text in texts:
            began = perf_counter()
            (answer,) = self._system.run([text])
            times.append(perf_counter() - began)
            if len(answers) < _KEPT:
                answers.append((text, _detached(answer)))
            if len(times) >= 3 and began + times[-1] > deadline:
                break
        return times, answers


def _detached(answer: Any) -> Any:
    """Vectors are views of large recycled blocks, which a kept answer must not hold on to."""
    if isinstance(answer, Embeddings):
        return replace(answer, vectors=answer.vectors.copy())
    return answer.copy() if isinstance(answer, np.ndarray) else answer


@cache
def _to_keep(count: int) -> tuple[int, ...]:
    """In the order in which the reference, which may run out of time, should see them."""
    spread = np.linspace(count - 1, 0, _KEPT, dtype=int).tolist()
    return tuple(chain.from_iterable(zip(range(count), spread, strict=False)))


def _milliseconds(times: Sequence[float]) -> list[float]:
    return [round(time * 1000, 2) for time in times]
