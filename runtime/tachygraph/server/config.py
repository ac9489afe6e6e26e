"""The server's settings say who may call it and how much work it accepts."""

import re
from dataclasses import dataclass, field

from tachygraph.errors import UsageError
from tachygraph.options import check_range

MIB = 1 << 20
SMALL_BYTES = 64 << 10
"""Bodies up to this size count against no memory limit, so that large ones can't crowd them out."""
LARGEST_BODIES = 16
"""The large bodies that are arriving, or are queued in one size class, may total this many times the body limit."""
LARGEST_REPLIES = 4
"""The large replies that are being sent may total this many times the reply limit."""


@dataclass(frozen=True, kw_only=True)
class Config:
    api_key: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    """The names under which clients reach the server, besides addresses and `localhost`. `*` is a wildcard."""
    cors_origins: tuple[str, ...] = ()
    """Other sites whose pages may call the model routes."""
    max_requests: int = 256
    """The most requests that may wait or run at once. One more gets 429."""
    max_body_bytes: int = 4 * MIB
    max_reply_bytes: int = 64 * MIB
    max_work: int = 12_000_000
    """The characters that the network may have to read for one request, counted each time that it reads them."""
    stall_seconds: float = 30
    """A body, in or out, has this long and a second for each 64 KiB. It may never pause for longer."""

    def __post_init__(self) -> None:
        # An empty key is most likely an unset shell variable, and must not switch the protection off.
        if self.api_key is not None and not (self.api_key and all("!" <= each <= "~" for each in self.api_key)):
            raise UsageError("the API key must be printable ASCII with no spaces, and not empty")
        if isinstance(self.allowed_hosts, str) or isinstance(self.cors_origins, str):
            raise UsageError("allowed_hosts and cors_origins are tuples of strings")
        for host in self.allowed_hosts:
            if not re.fullmatch(r"[\w.*-]+", host, re.ASCII):
                raise UsageError(f"an allowed host is an ASCII name with no scheme or port, not {host!r}")
        check_range("max_work", self.max_work, 1, 10**15)
        check_range("max_requests", self.max_requests, 1, 4096)
        check_range("max_body_bytes", self.max_body_bytes, 1, 1024 * MIB)
        check_range("max_reply_bytes", self.max_reply_bytes, 1, 16384 * MIB)
