"""An endpoint takes a request to a model route through reading, admission, dispatch and reply."""

import logging
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tachygraph.errors import BackendError, CancelledError, UsageError
from tachygraph.server.admission import Admission
from tachygraph.server.calls import BusyError, Call, RefusalError, Reply
from tachygraph.server.config import Config
from tachygraph.server.connection import Connection
from tachygraph.server.dispatch import Dispatcher
from tachygraph.server.metrics import Metrics
from tachygraph.server.transfers import Transfers

log = logging.getLogger("tachygraph")

Parser = Callable[[bytearray, Scope], Call]
_CLIENT_LEFT = 499
"""The metrics count a client that hung up under this status, as nginx does. It is never sent."""


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    route: str
    parse: Parser
    config: Config
    admission: Admission
    dispatcher: Dispatcher
    uploads: Transfers
    downloads: Transfers
    metrics: Metrics

    async def handle(self, request: Request) -> Response:
        """Answer a request. FastAPI calls this after the route's dependencies, and leaves the body unread."""
        return _Exchange(self, request)

    async def exchange(self, request: Request, send: Send) -> None:
        began, connection, status = time.perf_counter(), Connection(request, send), _CLIENT_LEFT
        self.metrics.in_flight += 1
        try:
            try:
                call, reply = await self._answer(request, connection)
            except ClientDisconnect:
                raise
            except Exception as error:
                status = await self._refuse(connection, error)
                return
            job = call.job
            seconds = {"queue": call.waited + job.queue, "tokenizing": job.tokenizing, "inference": job.inference}
            counts, headers = (call.name, len(call.texts), call.characters), _describe(call, seconds)
            del call  # A slow reader keeps only its reply in memory.
            try:
                await connection.reply(reply, headers, self.downloads)
            except BusyError as error:
                status = await self._refuse(connection, error)
                return
            status = reply.status
            self.metrics.observe(*counts, seconds | {"request": time.perf_counter() - began})
        except ClientDisconnect:
            pass
        finally:
            self.metrics.in_flight -= 1
            self.metrics.count(self.route, status)

    async def _answer(self, request: Request, connection: Connection) -> tuple[Call, Reply]:
        # A request takes its place only with its whole body, so slow senders can't fill the queue.
        body = await connection.body(self.uploads, self.config.max_body_bytes)
        self.admission.check()
        call = self.parse(body, request.scope)
        with self.admission.place(call, len(body)):
            del body
            async with connection.watched():
                return call, await self.dispatcher.run(call)

    async def _refuse(self, connection: Connection, error: Exception) -> int:
        reply = self._refusal(error)
        traceback.clear_frames(error.__traceback__)  # The frames hold the body, which no limit counts any more.
        await connection.reply(reply, {}, self.downloads)
        return reply.status

    def _refusal(self, error: Exception) -> Reply:
        if isinstance(error, RefusalError):
            return error.reply
        if isinstance(error, UsageError):
            return RefusalError(422, str(error)).reply
        if isinstance(error, BackendError | CancelledError | MemoryError):
            cause = "the server ran out of memory" if isinstance(error, MemoryError) else str(error)
            log.error("%s failed: %s", self.route, cause)
            return RefusalError(503, cause).reply
        # An unforeseen error's message may quote the text, so the log gets only its type and place.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s failed with %s at\n%s", self.route, type(error).__name__, frames)
        return RefusalError(500, f"internal error ({type(error).__name__}); the server's log says where").reply


class _Exchange(Response):
    """A response that does all its request's work as it is sent, so that one scope holds what the request holds."""

    def __init__(self, endpoint: Endpoint, request: Request) -> None:
        super().__init__()
        self._endpoint, self._request = endpoint, request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._endpoint.exchange(self._request, send)
        if self.background is not None:
            await self.background()


def _describe(call: Call, seconds: dict[str, float]) -> dict[str, str]:
    headers = {"server-timing": ", ".join([f"{stage};dur={1000 * spent:.3f}" for stage, spent in seconds.items()])}
    if call.model.bundle.manifest.demo is not None:
        headers["x-demo-model"] = "true"
    return headers
