"""One model's benchmark: every system in turn, on the same input."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import product
from typing import Any

from tachygraph_bench import processes, worker
from tachygraph_bench.entrants import Entrant, entrants, missing
from tachygraph_bench.judge import Judge
from tachygraph_bench.options import GRID, Options
from tachygraph_bench.records import OURS, Record
from tachygraph_bench.subjects import Subject, digest
from tachygraph_bench.tasks import plugin_for
from tachygraph_bench.worker import Outcome, Step

log = logging.getLogger("tachygraph")

_REFERENCE_SECONDS = 12


def _merge(kept: Record, later: Record) -> None:
    """A shared machine is slow for minutes at a time, and never fast by chance."""
    times = [*kept.details.get("rounds_ms", [kept.p50_ms]), later.p50_ms]
    if later.status != "ok" or (later.speed or 0) > (kept.speed or 0):
        vars(kept).update(vars(later))
    if later.p50_ms:
        kept.details["rounds_ms"] = times


class Trial:
    def __init__(self, name: str, subject: Subject, options: Options) -> None:
        self._name, self._setup, self._options = name, subject.setup, options
        self._plugin, self._judge = plugin_for(subject.setup.task), Judge(subject.setup)
        self._inputs: dict[tuple[str, int | None], list[Any]] = {}
        self._units: dict[str, int] = {}
        self._settled: set[str] = set()
        self._errors: dict[str, float | None] = {}
        self._opened: dict[str, tuple[str | None, str]] = {}
        """The backend and the precision that each system turned out to use."""
        self._forked, self._consulted = True, False
        if "corpus" in options.measures:
            self._inputs["corpus", None] = subject.texts
        if "latency" in options.measures:
            self._inputs["latency", None] = self._plugin.shorts(self._setup, subject.texts)[: worker.MAX_SHORTS]
        for length in options.lengths if "text" in options.measures else ():
            self._inputs["text", length] = self._plugin.pieces(self._setup, subject.texts, length)[
                : max(options.batches)
            ]

    def records(self) -> Iterator[Record]:
        """Each as soon as it is measured. A later round changes it in place, if it is faster or goes wrong."""
        kept: dict[tuple[Any, ...], Record] = {}
        for number in range(1, self._options.rounds + 1):
            if number > 1:
                log.info("%s: round %d of %d", self._name, number, self._options.rounds)
            for record in self._round(first=number == 1):
                first = kept.setdefault((record.system, *record.cell), record)
                if first is record:
                    yield record
                elif first.status == "ok":
                    _merge(first, record)

    def _round(self, *, first: bool) -> Iterator[Record]:
        """The first system's records are judged, in place, once it has finished."""
        for entrant in entrants(self._setup, self._options):
            backend, precision = self._opened.get(entrant.same_as or OURS, (None, None))
            if entrant.role == "variant" and entrant.backend in ("auto", backend) and entrant.precision == precision:
                continue  # `auto` chose it
            if entrant.same_as and entrant.precision == precision:
                entrant = replace(entrant, absent=f"{entrant.same_as} already computes in {precision} on this CPU")
            unjudged = []
            for record, outcome in self._measure(entrant, self._steps(entrant, probes=first)):
                if outcome:
                    self._judge.judge(record, outcome)
                    unjudged.append((record, outcome))
                yield record
            if not self._consulted and any(outcome.answers for _, outcome in unjudged):
                yield from self._consult(unjudged)

    def warm(self, entrant: Entrant) -> list[Record]:
        """Open the system, so that its exports and compiled kernels are cached. Returns what failed."""
        steps = self._steps(entrant, probes=False) if entrant.only == "network" else []
        return [record for record, _ in self._measure(entrant, steps, seconds=0) if record.status == "failed"]

    def _consult(self, unjudged: list[tuple[Record, Outcome]]) -> Iterator[Record]:
        self._consulted = True
        absent = missing(self._setup)
        reference = Record(model=self._name, system="reference", role="other", precision="fp32", measure="all")
        if absent:
            yield replace(reference, status="absent", note=absent)
            return
        try:
            seconds = min(self._options.budget, _REFERENCE_SECONDS)
            self._judge.consult([outcome for _, outcome in unjudged], seconds, self._options.timeout)
        except processes.ChildError as error:
            yield replace(reference, status="failed", note=str(error))
        for record, outcome in unjudged:
            self._judge.judge(record, outcome)

    def _steps(self, entrant: Entrant, *, probes: bool) -> list[Step]:
        """The grid comes last and smallest first, since peak memory only rises."""
        asked = [each for each in self._options.measures if entrant.only in (None, each)]
        steps = [Step(measure) for measure in ("latency", "corpus") if measure in asked]
        if probes and entrant.backend:
            steps.append(Step("parity"))
        if entrant.role != "authors":
            shapes = sorted(
                product(self._options.batches, self._options.lengths), key=lambda shape: shape[0] * shape[1]
            )
            steps += [Step(measure, *shape) for shape in shapes for measure in GRID if measure in asked]
        if probes and steps and entrant.only != "network":  # a captured graph can't take the probes' padded rows
            steps.insert(0, Step("error"))
        return steps

    def _measure(
        self, entrant: Entrant, steps: list[Step], seconds: float | None = None
    ) -> Iterator[tuple[Record, Outcome | None]]:
        """After a failure, a new process takes the steps that are left."""
        blank = Record(
            model=self._name, system=entrant.name, role=entrant.role, precision=entrant.precision, measure="all"
        )
        if entrant.absent:
            yield replace(blank, status="absent", note=entrant.absent), None
            return
        again, reopened = bool(steps) or seconds is not None, 0
        while again:
            again, opened = False, None
            job = worker.Work(
                setup=self._setup,
                entrant=entrant,
                steps=tuple(steps),
                seconds=self._options.budget if seconds is None else seconds,
                batch_tokens=self._options.batch_tokens,
                inputs=self._inputs if steps else {},
                settled=frozenset(self._settled),
                forked=self._forked and not entrant.backend,
                reopened=reopened,
            )
            messages = processes.stream(worker.work, job, forked=job.forked, timeout=self._options.timeout)
            try:
                with closing(messages):
                    for message in messages:
                        if isinstance(message, worker.Reopen):
                            again, reopened, self._forked = True, reopened + 1, message.forked
                        elif isinstance(message, worker.Absent):
                            yield replace(blank, status="absent", note=message.reason), None
                        elif isinstance(message, worker.Opened):
                            opened = message.details
                            blank.precision = opened.pop("precision", blank.precision)
                            self._opened[entrant.name] = opened.get("backend"), blank.precision
                        elif (step := steps.pop(0)).measure == "error":
                            self._errors[entrant.name] = message.fields.get("error") if message else None
                        elif message:
                            record = replace(blank, **step._asdict(), **message.fields)
                            record.error = self._errors.get(entrant.name)
                            record.details = (opened or {}) | record.details
                            self._count(record, message)
                            yield record, message
            except processes.ChildError as error:
                where = steps.pop(0)._asdict() if opened is not None and steps else {}
                yield replace(blank, status="failed", note=str(error), **where), None
                again = opened is not None and bool(steps)

    def _count(self, record: Record, outcome: Outcome) -> None:
        """Work out the rate, and hold later systems to the first one's input."""
        if outcome.texts:
            record.texts, record.details["input"] = len(outcome.texts), digest(outcome.texts)
            if record.measure != "latency":
                if (key := record.details["input"]) not in self._units:
                    self._units[key] = self._plugin.count(self._setup, outcome.texts)
                record.units = self._units[key]
            if record.measure not in (*GRID, *self._settled) and record.role != "authors":
                self._settled.add(record.measure)
                self._inputs[record.measure, None] = outcome.texts
        if record.units and record.p50_ms:
            record.rate = float(f"{1000 * record.units / record.p50_ms:.5g}")
