"""Pieces into an output, with checkpoints."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from tachygraph.corpus.engine import Piece
from tachygraph.corpus.journal import Journal, Tally
from tachygraph.corpus.outputs import File, Output
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer

log = logging.getLogger("tachygraph")

CHECKPOINT_SECONDS = 0.25


def deliver(
    pieces: Iterable[Piece],
    output: Output,
    writer: Writer | None,
    journal: Journal | None,
    tally: Tally,
    report: Callable[[Tally], None],
) -> None:
    """Write all that `tally` has not counted yet, and finish the output. `writer` gives its head and tail."""
    output.open(tally.sizes)
    try:
        if writer and not tally.documents:
            output.write(writer.head())
        if journal:
            journal.save(tally)
        try:
            _write(pieces, output, journal, tally, report)
        except BaseException:
            if writer and not journal and tally.documents:
                with suppress(OSError):  # a stream can't be withheld, so it says that it is cut short
                    output.write(writer.failure(Failure(None, None, None, "the run stopped: the output is incomplete")))
                    output.flush()
            raise
        if writer:
            output.write(writer.tail())
        sizes = output.flush()
        output.sync()
        if journal:
            journal.remove()
        if not writer and isinstance(output, File) and sizes == [0]:
            output.partial.unlink()  # the one edition failed, and an empty file must not stand in for it
        else:
            output.finish()
    finally:
        output.close()


def _write(
    pieces: Iterable[Piece], output: Output, journal: Journal | None, tally: Tally, report: Callable[[Tally], None]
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
