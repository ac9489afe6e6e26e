"""Running each system in its own process, so that its memory can be measured and its crash loses no other result."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from tachygraph.errors import TachygraphError


class ChildError(TachygraphError):
    """The child process raised an error, died or timed out."""


class _End(NamedTuple):
    failure: str | None = None


def reason(error: BaseException) -> str:
    """Describe an error in one line that fits a table."""
    line = str(error).strip().replace("\n", " ")[:400]
    return line if isinstance(error, TachygraphError) else f"{type(error).__name__}: {line}"


def stream(
    function: Callable[..., Iterable[Any]], *arguments: Any, forked: bool, timeout: float
) -> Generator[Any, None, None]:
    """Run the generator `function(*arguments)` in a new process, and yield its items. Each may take `timeout` seconds.

    With `forked`, the process is forked from one that has already imported torch and transformers, which saves seconds.
    """
    context: Any = multiprocessing.get_context("forkserver" if forked and sys.platform == "linux" else "spawn")
    if context.get_start_method() == "forkserver":
        context.set_forkserver_preload(["tachygraph_bench.peers.preload"])
    child, parent = context.Pipe()
    process = context.Process(target=_child, args=(parent, function, arguments))
    process.start()
    parent.close()
    try:
        while True:
            if not child.poll(timeout):
                raise ChildError(f"no result in {timeout:g} seconds (--timeout)")
            try:
                message = child.recv()
            except (EOFError, OSError):
                process.join(10)
                raise ChildError(f"its process died with status {process.exitcode}") from None
            if isinstance(message, _End):
                if message.failure is not None:
                    raise ChildError(message.failure)
                process.join(10)  # A profiler or a coverage tool writes its file at exit.
                return
            yield message
            with suppress(OSError):  # If the child has died, the next iteration reports it.
                child.send(None)
    finally:
        process.kill()
        process.join()
        child.close()


def _child(parent: Connection, function: Callable[..., Iterable[Any]], arguments: tuple[Any, ...]) -> None:
    os.dup2(2, 1)  # Standard output is reserved for the results.
    try:
        for message in function(*arguments):
            parent.send(message)
            parent.recv()  # Wait, so that the parent's work does not overlap the next measurement.
        parent.send(_End())
    except KeyboardInterrupt:
        pass  # The parent was interrupted too, and reports it.
    except Exception as error:
        if parent.poll():  # The pipe can only be readable here because the parent has exited.
            return
        if not isinstance(error, TachygraphError):
            logging.getLogger("tachygraph").exception("a benchmark process failed")
        parent.send(_End(reason(error)))
