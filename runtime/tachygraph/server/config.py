"""Who may call the server, and how much it takes on."""

from dataclasses import dataclass, field

from tachygraph.errors import UsageError
from tachygraph.options import check_range

MIB = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Config:
    api_key: str | None = field(default=None, repr=False)
    cors_origins: tuple[str, ...] = ()
    """Other sites whose pages may call the model routes."""
    max_requests: int = 256
    """Waiting or running. One more gets 429."""
    max_body_bytes: int = 4 * MIB
    max_reply_bytes: int = 64 * MIB
    """Of `embed`, whose vectors are thousands of times the size of their text."""
    stall_seconds: float = 30
    """A client that sends or reads nothing for this long in mid-request loses its place."""

    def __post_init__(self) -> None:
        # An empty key is most likely an unset shell variable, and must not switch the protection off.
        if self.api_key is not None and not (self.api_key and all("!" <= each <= "~" for each in self.api_key)):
            raise UsageError("the API key must be printable ASCII with no spaces, and not empty")
        check_range("max_requests", self.max_requests, 1, 4096)
        check_range("max_body_bytes", self.max_body_bytes, 1, 1024 * MIB)
        check_range("max_reply_bytes", self.max_reply_bytes, 1, 16384 * MIB)
