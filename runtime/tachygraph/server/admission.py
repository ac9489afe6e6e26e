"""Who gets in: the key, the calling site, and the bounded queue."""

import hmac
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tachygraph.server.calls import RefusalError
from tachygraph.server.config import Config

_SMALL_BODY = 64 << 10
"""Only their number limits bodies up to this size, so that large ones can't crowd them out."""
_LARGEST_BODIES = 16
"""The larger bodies in the queue may together weigh as much as this many of the largest."""
_RETRY = {"retry-after": "1"}


class Admission:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.requests = 0
        self._bytes = 0

    def authorize(self, headers: dict[bytes, bytes]) -> None:
        if (key := self._config.api_key) is not None:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), key.encode()):
                message = "this server needs its API key, as `Authorization: Bearer KEY`"
                raise RefusalError(401, message, {"www-authenticate": "Bearer"})
        # Any page that the user opens can post to a loopback port. Browsers say when one does.
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            origins = self._config.cors_origins
            if "*" not in origins and headers.get(b"origin", b"").decode("latin-1") not in origins:
                raise RefusalError(403, "pages of other sites may call this server only if --cors-origin names them")

    @contextmanager
    def place(self) -> Iterator[Callable[[int], None]]:
        """A place in the queue, and a function that makes room there for a body of a given size."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if size > _SMALL_BODY:
                if self._bytes - held + size > _LARGEST_BODIES * self._config.max_body_bytes:
                    raise RefusalError(429, "the queue holds too many large requests; try again shortly", _RETRY)
                self._bytes, held = self._bytes - held + size, size

        if self.requests >= self._config.max_requests:
            raise RefusalError(429, f"the queue is full with {self.requests} requests; try again shortly", _RETRY)
        self.requests += 1
        try:
            yield hold
        finally:
            self.requests -= 1
            self._bytes -= held
