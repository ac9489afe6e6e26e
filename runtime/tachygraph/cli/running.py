"""One task command, from its request to its exit status."""

import gc
import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tachygraph.bundle import Bundle
from tachygraph.cli import runners
from tachygraph.cli.progress import Bar
from tachygraph.cli.request import Request
from tachygraph.cli.route import Route, find_route
from tachygraph.corpus import destination, engine, ledger, outputs, workers
from tachygraph.corpus.folder import FolderOutput
from tachygraph.corpus.journal import Journal, Tally, bundle_identity, describe_inputs
from tachygraph.corpus.reader import Cursor, Reader, weight
from tachygraph.corpus.run import deliver
from tachygraph.errors import TachygraphError, UsageError
from tachygraph.formats.display import count
from tachygraph.formats.write import TERMINAL, writer_class
from tachygraph.tasks import TASKS
from tachygraph.version import __version__
from tachygraph_kernels import machine

log = logging.getLogger("tachygraph")

BAD_DOCUMENTS = 3
"""The exit status of a run that finished, but not with every document."""
_YOUNG_OBJECTS = 200_000


def run(task: str, request: Request, options: dict[str, Any], **notation: Any) -> int:
    TASKS[task].options(**options)
    route = find_route(task, request)
    with _process_tuned(), ExitStack() as stack:
        if route.path:
            stack.enter_context(destination.exclusive(route.path))
        pool = stack.enter_context(closing(workers.Workers(_processes(route, request.threads))))
        reader = Reader(route.inputs, route.reading, pool)
        runner = (runners.on_ray if request.ray else runners.here)(request, reader, stack)
        plan = _plan(route, options, notation, runner.bundle)
        bundle = plan.writer.bundle
        if bundle.manifest.demo is not None and route.format != TERMINAL:
            log.warning("%s is a tiny demo model, not the published one: don't rely on its answers", bundle.name)

        journal, tally = None, Tally()
        if route.path:
            settings = {
                "version": __version__,
                "model": [bundle_identity(bundle), runner.precision],
                "options": [options, notation, asdict(route.reading), route.format],
                "inputs": describe_inputs(route.inputs),
            }
            journal = Journal(outputs.beside(route.path, "resume"), settings)
            tally = journal.load(resume=request.resume, restart=request.restart)
            if tally.documents:
                log.info("going on after %s", count(tally.documents, "document", "documents"))
            elif request.resume:
                log.info("no finished work was found for %s, so the run begins at the start", route.path)

        bar, began = Bar(), time.monotonic()
        file = stack.enter_context(route.device.open("ab")) if route.device else runner.stdout
        stream = outputs.StreamOutput(file, styled=route.format == TERMINAL, pause=bar.paused)
        output = _output(route, plan, stream, overwrite=request.overwrite, finished=bool(tally.fingerprint))
        position = Cursor(tally.documents, tally.checksum)
        pieces: Iterator[engine.Piece] = stack.enter_context(closing(runner.run(plan, position)))
        if route.annotate:
            from tachygraph.corpus.editions import annotate

            pieces = annotate(pieces, route.inputs, route.reading, bundle, pool)
        try:
            with bar.shown(runner.expected):
                kept = deliver(pieces, output, None if route.annotate else plan.writer, journal, tally, bar.update)
        except (OSError, MemoryError, TachygraphError, KeyboardInterrupt, SystemExit) as error:
            if route.path and journal and journal.path.exists():
                _advise(route.path, tally, resumable=bool(settings["inputs"]), refused=isinstance(error, UsageError))
            raise
    _summarize(route, tally, time.monotonic() - began)
    return BAD_DOCUMENTS if tally.failures or kept else 0


def _advise(path: Path, tally: Tally, *, resumable: bool, refused: bool) -> None:
    """Say what has become of a stopped run's work."""
    partial = outputs.beside(path, "partial")
    if tally.fingerprint and partial.exists():
        advice = "repeat the command with --resume" if resumable else "rename it"
        log.error("the results are complete in %s. Once %s can be replaced, %s", partial, path.name, advice)
    elif resumable and not refused:
        log.error("%s is not finished. To go on, repeat the command with --resume", path)


def _processes(route: Route, threads: int | None) -> int:
    files = [weight(each) for each in route.inputs if each.kind == "xml"]
    cores = min(threads or machine.cpus(), workers.MAX_PROCESSES, len(files))
    return cores if cores > 1 and sum(files) > workers.WORTHWHILE_BYTES else 0


def _plan(route: Route, options: dict[str, Any], notation: dict[str, Any], bundle: Bundle) -> engine.Plan:
    colours = None
    if route.format == TERMINAL:
        from tachygraph.formats.write.terminal import colour_system

        colours = colour_system()
    scores = options.get("score", False)
    writer = writer_class(route.format)(
        bundle=replace(bundle, path=bundle.path.resolve()),
        cited=any(each.kind == "xml" for each in route.inputs),
        scores=scores,
        vectors=route.reading.task == "embed" and not scores and not route.vector_file,
        colours=colours,
    )
    return engine.Plan(
        options=options, writer=writer, vector_file=route.vector_file, annotate=route.annotate, **notation
    )


def _output(
    route: Route, plan: engine.Plan, stream: outputs.StreamOutput, *, overwrite: bool, finished: bool
) -> outputs.Output:
    if route.path is None:
        return stream
    if route.names:
        return FolderOutput(route.path, route.names, ledger.sources(route.inputs, route.path), overwrite=overwrite)
    sources = ledger.sources(route.inputs, route.path.parent)
    file = outputs.FileOutput(route.path, sources, overwrite=overwrite, edition=route.format == "tei")
    if route.vector_file or (plan.writer.vectors and route.format in ("jsonl", "csv")):
        from tachygraph.corpus import vectors

        if not finished:
            with closing(workers.Workers(_processes(route, None))) as pool:
                items = (item for item, _ in Reader(route.inputs, route.reading, pool))
                vectors.check_space(route.path, route.inputs, items, plan.writer.width)
        if route.vector_file:
            return vectors.VectorOutput(file, stream, plan.writer)
    return file


@contextmanager
def _process_tuned() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does. Results are many small objects without cycles, so the collector runs less."""
    thresholds, handler = gc.get_threshold(), signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        signal.signal(signal.SIGTERM, handler)


def _summarize(route: Route, tally: Tally, seconds: float) -> None:
    documents = count(tally.documents, "document", "documents")
    if tally.failures and tally.documents > 1:
        log.error("%s of %s could not be run", f"{tally.failures:,}", documents)
    if not tally.documents:
        log.warning("the input holds no documents")
    elif route.path and tally.results and sys.stderr.isatty():
        log.info("wrote %s with %s (%.1f s)", route.path, documents, seconds)
