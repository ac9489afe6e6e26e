"""A whole run: from options to results."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from tachygraph.errors import UsageError
from tachygraph.tasks import TASKS
from tachygraph_bench import commands, hardware, subjects, tables
from tachygraph_bench.entrants import check_peers, entrants
from tachygraph_bench.options import Options
from tachygraph_bench.processes import ChildError, reason
from tachygraph_bench.records import OURS, Record, Results
from tachygraph_bench.subjects import Subject
from tachygraph_bench.trial import Trial
from tachygraph_kernels import machine

log = logging.getLogger("tachygraph")

_JOB_BYTES = 6 << 30
_Found = dict[str, Subject | ChildError]


def _jobs() -> int:
    """Processes to prepare at once."""
    return max(1, int(min(machine.cpus(), machine.memory_limit() / _JOB_BYTES)))


def _standins(options: Options, then: Callable[[str, Subject], object] | None = None) -> _Found:
    tasks = options.tasks or tuple(TASKS)
    if options.input and len(tasks) > 1:
        raise UsageError("--input is one task's corpus: name it with --task, or use --data")
    check_peers(options.peers, tasks)
    jobs = min(_jobs(), len(tasks))

    def build(task: str) -> Subject | ChildError:
        try:
            subject = subjects.standin(task, options, max(1, machine.cpus() // jobs))
        except ChildError as error:
            return error
        if then:
            then(task, subject)
        return subject

    log.info("finding or building %s stand-ins in %s", options.standins, machine.cache_folder() / "bench")
    with ThreadPoolExecutor(jobs) as pool:
        return dict(zip(tasks, pool.map(build, tasks), strict=True))


def _named(options: Options) -> _Found:
    """By task, and where several models share one, by number too."""
    found: _Found = {}
    for subject in (named := subjects.named(options)):
        task = subject.setup.task
        found[f"{task} {len(found) + 1}" if task in found else task] = subject
    check_peers(options.peers, list(dict.fromkeys(subject.setup.task for subject in named)))
    return found


def _failure(name: str, error: Exception) -> Record:
    return Record(
        model=name, system=OURS, role="ours", precision="", measure="all", status="failed", note=reason(error)
    )


def prepare(options: Options) -> list[Record]:
    """Build and open everything side by side, timing nothing. Returns what failed."""
    with ThreadPoolExecutor(_jobs()) as pool:
        pending: list[Future[list[Record]]] = []

        def warm(name: str, subject: Subject) -> None:
            trial = Trial(name, subject, replace(options, measures=("network",)))
            systems = [each for each in entrants(subject.setup, options) if not each.absent]
            pending.extend(
                pool.submit(trial.warm, each) for each in systems if each.role != "authors" and not each.same_as
            )

        found = _standins(options, warm) if options.standins else _named(options)
        failures = [_failure(name, each) for name, each in found.items() if isinstance(each, ChildError)]
        for name, subject in () if options.standins else found.items():
            if isinstance(subject, Subject):
                warm(name, subject)
        return [*failures, *chain.from_iterable(future.result() for future in pending)]


def _guarded(name: str, records: Callable[[], Iterable[Record]]) -> Iterator[Record]:
    try:
        yield from records()
    except Exception as error:  # the other models are still worth their time
        log.exception("the benchmark of %s failed", name)
        yield _failure(name, error)


def _records(name: str, subject: Subject | ChildError, options: Options) -> Iterator[Record]:
    if isinstance(subject, ChildError):
        yield _failure(name, subject)
        return
    if {*options.measures} - {"cli", "serving"}:
        yield from _guarded(name, lambda: Trial(name, subject, options).records())
    if "cli" in options.measures:
        yield from _guarded(name, lambda: commands.command_line(name, subject, options))
    if "serving" in options.measures:
        yield from _guarded(name, lambda: commands.server(name, subject, options))


def run(options: Options, output: Path | None = None) -> Results:
    """`output` is rewritten after every measurement."""
    results = Results(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        options={"device": options.place, "seconds": options.budget, "rounds": options.rounds}
        | {key: asdict(options)[key] for key in ("seed", "backend", "precision", "batch_tokens", "peers", "measures")},
        machine=hardware.describe(options.place, options.threads or machine.cpus()),
    )
    found = _standins(options) if options.standins else _named(options)
    for name, subject in found.items():
        results.models[name] = subject.about if isinstance(subject, Subject) else {"task": name}
        for record in _records(name, subject, options):
            results.records.append(record)
            log.info("%s", tables.progress(record, results))
            if output:
                results.save(output)
    if options.project:
        results.records.append(commands.install(next(iter(found)), options.project))
    results.complete = True
    if output:
        results.save(output)
    return results
