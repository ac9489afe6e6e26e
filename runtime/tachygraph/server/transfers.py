"""Every upload and download has a deadline, and the slowest are dropped when memory runs short."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from tachygraph.server.calls import BusyError
from tachygraph.server.config import SMALL_BYTES

_BYTES_PER_SECOND = 64 << 10
"""The slowest rate allowed. A transfer's deadline moves by one second each time that this many bytes have passed."""
_GRACE = 1 / 6
"""A transfer is never dropped for another before it has had this fraction of the time allowed."""


@dataclass(eq=False, slots=True)
class Transfer:
    timeout: asyncio.Timeout
    began: float
    moved: int = 0
    held: int = 0
    evicted: bool = False


class Transfers:
    """The transfers in one direction. They hold memory, but no place in the queue."""

    def __init__(self, seconds: float, room: float) -> None:
        self._seconds, self._room = seconds, room
        self._large: set[Transfer] = set()
        self._held = 0

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Transfer]:
        """Begin a transfer. The block ends with TimeoutError if it stalls, is overdue, or is dropped for another."""
        async with asyncio.timeout(self._seconds) as timeout:
            transfer = Transfer(timeout, asyncio.get_running_loop().time())
            try:
                yield transfer
            finally:
                self._release(transfer)

    def advance(self, transfer: Transfer, size: int) -> None:
        """Record that `size` more bytes have passed, and move the transfer's deadline."""
        transfer.moved += size
        if not transfer.evicted and not transfer.timeout.expired():
            earned = transfer.began + transfer.moved / _BYTES_PER_SECOND
            transfer.timeout.reschedule(min(earned, asyncio.get_running_loop().time()) + self._seconds)

    def hold(self, transfer: Transfer, size: int) -> None:
        """Let a transfer hold `size` bytes in all. Drop the slowest others to make room, or else raise BusyError."""
        if size <= SMALL_BYTES or transfer.evicted:
            return
        self._release(transfer)
        now = asyncio.get_running_loop().time()
        while self._large and self._held + size > self._room:
            old = [each for each in self._large if now - each.began > _GRACE * self._seconds]
            if not old:
                raise BusyError("too many large bodies are on their way")
            slowest = min(old, key=lambda each: each.moved / (now - each.began))
            self._release(slowest)
            slowest.evicted = True
            if not slowest.timeout.expired():
                slowest.timeout.reschedule(now)
        self._large.add(transfer)
        self._held, transfer.held = self._held + size, size

    def _release(self, transfer: Transfer) -> None:
        self._large.discard(transfer)
        self._held, transfer.held = self._held - transfer.held, 0
