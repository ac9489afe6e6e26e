"""This module writes a run's pieces to its output, and saves checkpoints from which the run can resume."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from tachygraph.corpus.engine import Piece
from tachygraph.corpus.journal import Journal, Tally
from tachygraph.corpus.outputs import FileOutput, RunOutput
from tachygraph.corpus.reader import inputs_changed
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer

log = logging.getLogger("tachygraph")

CHECKPOINT_SECONDS = 0.25


def deliver(
    pieces: Iterator[Piece],
    output: RunOutput,
    writer: Writer | None,
    journal: Journal | None,
    tally: Tally,
    report: Callable[[Tally], None],
) -> int:
    """Write all that `tally` has not counted yet, and publish the output. `writer` gives its head and tail.

    Return the number of the user's files that were kept in place of ours.
    """
    output.check(journaled=bool(journal and journal.path.exists()), resumed=bool(tally.documents))
    # The first piece shows that the inputs are the same, before a stopped run's work is touched.
    first = list(islice(pieces, 1 if tally.documents else 0))
    if not tally.fingerprint:
        _fill(chain(first, pieces), output, writer, journal, tally, report)
    elif first:
        raise inputs_changed()
    else:
        output.recover(tally.fingerprint)
    if not journal or not tally.fingerprint:
        return 0
    # An empty file must not stand in for the one edition that failed.
    withheld = bool(tally.failures and not tally.results) and (
        output.withhold() or (not writer and isinstance(output, FileOutput))
    )
    kept = 0 if withheld else output.publish(tally.fingerprint)
    journal.remove()
    output.tidy()
    return kept


def _fill(
    pieces: Iterable[Piece],
    output: RunOutput,
    writer: Writer | None,
    journal: Journal | None,
    tally: Tally,
    report: Callable[[Tally], None],
) -> None:
    if journal:
        journal.save(tally)
    output.open(tally.sizes)
    try:
        if writer and not tally.documents:
            output.write(writer.head())
        try:
            _write(pieces, output, journal, tally, report)
        except BaseException:
            if writer and not journal and tally.documents:
                with suppress(OSError):  # A stream can't be withheld, so it must say that it is cut short.
                    output.write(writer.failure(Failure(None, None, None, "the run stopped: the output is incomplete")))
                    output.flush()
            raise
        if writer:
            output.write(writer.tail())
        tally.fingerprint = output.seal()
    finally:
        output.close()
    if journal:
        journal.save(tally)


def _write(
    pieces: Iterable[Piece], output: RunOutput, journal: Journal | None, tally: Tally, report: Callable[[Tally], None]
) -> None:
    def commit(reached: Tally) -> None:
        output.sync()
        if journal:
            journal.save(reached)

    # Waiting for the disk would leave the device idle, so a checkpoint is completed in the background.
    with ThreadPoolExecutor(1) as background:
        saving: Future[None] | None = None
        due = 0.0
        for piece in pieces:
            output.add(piece)
            tally.documents += piece.documents
            tally.checksum = piece.checksum
            if piece.data and len(piece.failures) < piece.documents:
                tally.results += 1
            for failure in piece.failures:
                tally.failures += 1
                log.error("%s", failure)
            if (now := time.monotonic()) >= due:
                due = now + CHECKPOINT_SECONDS
                sizes = output.flush()
                report(tally)
                if journal and (saving is None or saving.done()):
                    if saving:
                        saving.result()
                    saving = background.submit(commit, replace(tally, sizes=sizes))
        if saving:
            saving.result()
