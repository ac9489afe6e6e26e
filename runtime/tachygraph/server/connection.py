"""One request's side of the wire: its body in, its reply out, and word of a client that left."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from starlette.types import Receive, Scope, Send

from tachygraph.server.calls import RefusalError, Reply
from tachygraph.server.config import MIB, Config

_LINGER_SECONDS = 5


class ClientLeftError(Exception):
    """Nobody is there to answer."""


class Connection:
    def __init__(self, scope: Scope, receive: Receive, send: Send, config: Config) -> None:
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self._receive, self._send, self._config = receive, send, config
        self._unread = True

    async def body(self, hold: Callable[[int], None]) -> bytes:
        """`hold` is told the size as soon as it is known to grow, and may refuse it."""
        chunks, size, held = [], 0, int(self.headers.get(b"content-length", 0))
        self._check(held, hold)
        while self._unread:
            try:
                async with asyncio.timeout(self._config.stall_seconds):
                    chunks.append(await self._chunk())
            except TimeoutError:
                self._unread = False
                message = f"the body stopped arriving for {self._config.stall_seconds:g} seconds"
                raise RefusalError(408, message, {"connection": "close"}) from None
            size += len(chunks[-1])
            if size > held:
                self._check(size, hold)
        return b"".join(chunks)

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Cancels its block, with ClientLeftError, when the client hangs up. The body must have been read."""

        async def watch() -> None:
            await self._receive()
            scope.reschedule(0)

        try:
            async with asyncio.timeout(None) as scope:
                watcher = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            if scope.expired():
                raise ClientLeftError from None
            raise

    async def reply(self, reply: Reply, headers: dict[str, str]) -> None:
        body = reply.body
        fields = {"content-type": reply.media_type, "content-length": str(len(body)), **reply.headers, **headers}
        encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
        await self._send({"type": "http.response.start", "status": reply.status, "headers": encoded})
        if len(body) <= MIB and not self._unread:
            await self._send({"type": "http.response.body", "body": body})
            return
        # In pieces, because only then does a slow reader make us wait, and keep counting against the limits.
        for start in range(0, len(body), MIB):
            await self._write(body[start : start + MIB], more=True)
        # Most clients read only once they have sent everything. Closing before that would lose them the refusal.
        with suppress(TimeoutError, ClientLeftError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while self._unread:
                    await self._chunk()
        await self._write(b"", more=False)

    async def _write(self, piece: bytes, *, more: bool) -> None:
        try:
            async with asyncio.timeout(self._config.stall_seconds):
                await self._send({"type": "http.response.body", "body": piece, "more_body": more})
        except TimeoutError:
            raise ClientLeftError from None

    async def _chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientLeftError
        self._unread = message.get("more_body", False)
        return message.get("body", b"")

    def _check(self, size: int, hold: Callable[[int], None]) -> None:
        if size > self._config.max_body_bytes:
            raise RefusalError(413, f"the body is over the limit of {self._config.max_body_bytes:,} bytes")
        hold(size)
