"""A model route, from its first byte to its last. It is plain ASGI, since every request pays for what stands here."""

import logging
import time
import traceback
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from starlette.types import Receive, Scope, Send

from tachygraph.errors import BackendError, UsageError
from tachygraph.server.admission import Admission
from tachygraph.server.calls import Call, RefusalError, Reply
from tachygraph.server.config import Config
from tachygraph.server.connection import ClientLeftError, Connection
from tachygraph.server.dispatch import Dispatcher
from tachygraph.server.metrics import Metrics

log = logging.getLogger("tachygraph")

Parser = Callable[[bytes, Scope], Call]
_CLIENT_LEFT = 499
"""Only for the metrics, as in nginx."""


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    route: str
    parse: Parser
    config: Config
    admission: Admission
    dispatcher: Dispatcher
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, connection = time.perf_counter(), Connection(scope, receive, send, self.config)
        status, call, headers = _CLIENT_LEFT, None, {}
        try:
            async with AsyncExitStack() as held:  # until the reply is out, because that takes memory too
                try:
                    self.admission.authorize(connection.headers)
                    call = self.parse(await connection.body(held.enter_context(self.admission.place())), scope)
                    async with connection.watched():
                        parsed = time.perf_counter()
                        await held.enter_async_context(self.dispatcher.turn(call))
                        waited = time.perf_counter() - parsed
                        reply = await self.dispatcher.run(call)
                    seconds = {
                        "queue": waited + call.job.queue,
                        "tokenizing": call.job.tokenizing,
                        "inference": call.job.inference,
                    }
                    headers = _describe(call, seconds)
                except ClientLeftError:
                    raise
                except Exception as error:
                    reply = self._refusal(error)
                    await held.aclose()
                await connection.reply(reply, headers)
                status = reply.status
        except ClientLeftError:
            pass
        self.metrics.count(self.route, status)
        if call and status == 200:
            self.metrics.observe(call, seconds | {"request": time.perf_counter() - began})

    def _refusal(self, error: Exception) -> Reply:
        if isinstance(error, RefusalError):
            return error.reply
        if isinstance(error, UsageError):
            return RefusalError(422, str(error)).reply
        if isinstance(error, BackendError):
            log.error("%s failed: %s", self.route, error)
            return RefusalError(503, str(error)).reply
        # An unforeseen error's message may quote the text, so the log gets only its type and place.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s failed with %s at\n%s", self.route, type(error).__name__, frames)
        return RefusalError(500, f"internal error ({type(error).__name__}); the server's log says where").reply


def _describe(call: Call, seconds: dict[str, float]) -> dict[str, str]:
    headers = {"server-timing": ", ".join([f"{stage};dur={1000 * spent:.3f}" for stage, spent in seconds.items()])}
    if call.model.bundle.manifest.demo is not None:
        headers["x-demo-model"] = "true"
    return headers
