"""Each system runs in a process of its own: its memory is its own, and its crash loses nothing else."""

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
    """The process raised an error, died or fell silent."""


class _Failure(NamedTuple):
    reason: str


def reason(error: BaseException) -> str:
    """One line for a table."""
    line = str(error).strip().replace("\n", " ")[:400]
    return line if isinstance(error, TachygraphError) else f"{type(error).__name__}: {line}"


def stream(
    function: Callable[..., Iterable[Any]], *arguments: Any, forked: bool, timeout: float
) -> Generator[Any, None, None]:
    """What `function` yields in a new process, which may be silent for `timeout` seconds at a time.

    A `forked` one is a copy of a process that has imported torch and transformers, which saves seconds each time.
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
            if message is None:
                process.join(10)  # a profiler or a coverage tool writes its file on the way out
                return
            if isinstance(message, _Failure):
                raise ChildError(message.reason)
            yield message
            with suppress(OSError):  # if it has died meanwhile, the next turn says so
                child.send(None)
    finally:
        process.kill()
        process.join()
        child.close()


def _child(parent: Connection, function: Callable[..., Iterable[Any]], arguments: tuple[Any, ...]) -> None:
    os.dup2(2, 1)  # standard output is for the results alone
    try:
        for message in function(*arguments):
            parent.send(message)
            parent.recv()  # what the parent does with it must not compete with the next measurement
        parent.send(None)
    except KeyboardInterrupt:
        pass  # the parent was interrupted too
    except Exception as error:
        if parent.poll():  # only the end of the pipe can be waiting: the parent has gone
            return
        if not isinstance(error, TachygraphError):
            logging.getLogger("tachygraph").exception("a benchmark process failed")
        parent.send(_Failure(reason(error)))
