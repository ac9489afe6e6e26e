"""A connection reads one request's body, sends its reply, and notices when the client hangs up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Send

from tachygraph.server.calls import RefusalError
from tachygraph.server.config import SMALL_BYTES
from tachygraph.server.transfers import Transfers

_LINGER_SECONDS = 5
_PIECE_BYTES = 256 << 10


class Connection:
    """One request's input and output. Each method raises ClientDisconnect if the client has hung up."""

    def __init__(self, request: Request, send: Send) -> None:
        self._request, self._send = request, send
        self._chunks = request.stream()  # This also gives a body that an application's dependency has read.
        self._unread = True

    async def body(self, uploads: Transfers, limit: int) -> bytearray:
        """Read the whole body. Raise RefusalError if it has more than `limit` bytes or arrives too slowly."""
        body = bytearray()
        _check_size(int(self._request.headers.get("content-length", 0)), limit)
        try:
            async with uploads.open() as transfer:
                async for chunk in self._chunks:
                    body += chunk
                    _check_size(len(body), limit)
                    if len(body) > SMALL_BYTES:
                        uploads.hold(transfer, len(body))
                        uploads.advance(transfer, len(chunk))
        except TimeoutError:
            raise RefusalError(408, "the body arrived too slowly") from None
        self._unread = False
        return body

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Cancel the block when the client hangs up. The body must have been read."""

        async def watch() -> None:
            if (await self._request.receive())["type"] == "http.disconnect":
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
                raise ClientDisconnect from None
            raise

    async def reply(self, reply: Response, downloads: Transfers) -> None:
        """Send a reply. If there is no memory to hold it, send nothing and raise BusyError."""
        body = reply.body
        headers = [*reply.raw_headers, (b"connection", b"close")] if self._unread else reply.raw_headers
        try:
            async with downloads.open() as transfer:
                downloads.hold(transfer, len(body))
                await self._send({"type": "http.response.start", "status": reply.status_code, "headers": headers})
                # Only a reply in pieces makes us wait for a slow reader, so that it keeps counting against the limits.
                *starts, last = range(0, len(body), _PIECE_BYTES)
                for start in starts:
                    await self._write(body[start : start + _PIECE_BYTES], more=True)
                    downloads.advance(transfer, _PIECE_BYTES)
                await self._write(body[last:], more=self._unread)
        except TimeoutError:
            raise ClientDisconnect from None
        if self._unread:
            # Most clients read only once they have sent everything. Closing before that would lose them the refusal.
            with suppress(TimeoutError, ClientDisconnect):
                async with asyncio.timeout(_LINGER_SECONDS):
                    async for _ in self._chunks:
                        pass
            await self._write(b"", more=False)

    async def _write(self, piece: bytes | memoryview, *, more: bool) -> None:
        await self._send({"type": "http.response.body", "body": piece, "more_body": more})


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RefusalError(413, f"the body is over the limit of {limit:,} bytes")
