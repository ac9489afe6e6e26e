"""uvicorn waits for a request's headers for ever and keeps any amount of them, so this module limits both."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADER_SECONDS = 30
_HEADER_BYTES = 64 << 10


class BoundedHeaders(HttpToolsProtocol):
    """Closes a connection on which the headers of a request are too slow or too long."""

    _overdue: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._overdue = self.loop.call_later(HEADER_SECONDS, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:
        self._header_bytes += len(data)  # The parser's callbacks reset this if the data holds more than headers.
        super().data_received(data)
        if self._header_bytes > _HEADER_BYTES:
            self.send_400_response(f"The request's headers are over the limit of {_HEADER_BYTES:,} bytes.")
        elif self._overdue is None and self.cycle and self.cycle.response_complete:
            # Any byte cancels uvicorn's keep-alive timer.
            self._overdue = self.loop.call_later(HEADER_SECONDS, self.transport.close)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._header_bytes = 0
        self._cancel_deadline()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def _cancel_deadline(self) -> None:
        if self._overdue:
            self._overdue.cancel()
        self._overdue = None
