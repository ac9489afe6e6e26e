"""Each system runs in a process of its own: its memory is its own, and its crash loses nothing else."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Callable, Generator, Iterable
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
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        while True:
            if not receiver.poll(timeout):
                raise ChildError(f"no result in {timeout:g} seconds (--timeout)")
            try:
                message = receiver.recv()
            except (EOFError, OSError):
                process.join(10)
                raise ChildError(f"its process died with status {process.exitcode}") from None
            if message is None:
                process.join(10)  # a profiler or a coverage tool writes its file on the way out
                return
            if isinstance(message, _Failure):
                raise ChildError(message.reason)
            yield message
    finally:
        process.kill()
        process.join()
        receiver.close()


def _child(sender: Connection, function: Callable[..., Iterable[Any]], arguments: tuple[Any, ...]) -> None:
    os.dup2(2, 1)  # standard output is for the results alone
    try:
        for message in function(*arguments):
            sender.send(message)
        sender.send(None)
    except (KeyboardInterrupt, BrokenPipeError):
        pass  # the parent was interrupted too, or has gone
    except Exception as error:
        if not isinstance(error, TachygraphError):
            logging.getLogger("tachygraph").exception("a benchmark process failed")
        sender.send(_Failure(reason(error)))
