"""What passes between a protocol, the dispatcher and the connection."""

import json
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from tachygraph.batcher import Job
from tachygraph.errors import DocumentError
from tachygraph.model import Model
from tachygraph.server.config import Config
from tachygraph.task import Estimate, Text, as_string

_CLASS_LIMITS = (1 << 10, 1 << 13, 1 << 16, 1 << 19, 1 << 22)
SIZE_CLASSES = len(_CLASS_LIMITS) + 1
_REPLY_COPIES = 4
"""A reply takes so many times its size in memory while it is put together."""


def size_class(size: int) -> int:
    """Classes count from 0, and each reaches eight times as far as the one before."""
    return bisect_left(_CLASS_LIMITS, size)


class Reply(NamedTuple):
    body: bytes
    media_type: str = "application/json"
    status: int = 200
    headers: Mapping[str, str] = {}


def json_reply(content: Any) -> Reply:
    return Reply(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY))


class RefusalError(Exception):
    """A request that gets a status other than 200. The message goes to the client, and never to the log."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        # Not orjson: a message may quote a lone surrogate.
        self.reply = Reply(json.dumps({"error": message}).encode(), status=status, headers=headers or {})


class BusyError(RefusalError):
    def __init__(self, cause: str) -> None:
        super().__init__(429, f"{cause}; try again shortly", {"retry-after": "1"})


@dataclass(eq=False, slots=True, kw_only=True)
class Call:
    """A checked request. Making one raises RefusalError if its work or its reply would be over the limit."""

    name: str
    model: Model
    texts: Sequence[Text]
    options: dict[str, Any]
    render: Callable[[list[Any]], Reply]
    reply_bytes: Callable[[Estimate], float]
    """The most that `render` makes of results with a given estimate."""
    listed_as: str | None
    """The field that held the texts, if the request gave a list of them."""
    config: Config
    job: Job = field(default_factory=Job)
    arrived: float = field(default_factory=time.perf_counter)
    waited: float = 0.0
    """The seconds until a thread took it."""
    estimate: Estimate = field(init=False)
    characters: int = field(init=False)
    size: int = field(init=False)
    """Its work, or its length if that is more."""
    memory: int = field(init=False)

    def __post_init__(self) -> None:
        self.estimate = estimate = self.model.estimate(self.texts, **self.options)
        self.characters = sum(len(as_string(text)) for text in self.texts)
        self.size = max(estimate.work, self.characters) + len(self.texts)
        if estimate.work > self.config.max_work:
            asked = f"the network may have to read {estimate.work:,} characters for this request"
            limit = f"the limit is {self.config.max_work:,} (--max-work)"
            raise RefusalError(413, f"{asked}, and {limit}; send less at once, or choose options that cost less")
        self.memory = estimate.memory + _REPLY_COPIES * self._check_reply(estimate)

    def reply(self, results: list[Any]) -> Reply:
        for index, result in enumerate(results):
            if isinstance(result, DocumentError) and not isinstance(result, MemoryError):
                raise RefusalError(422, f"{self.listed_as}[{index}]: {result}" if self.listed_as else str(result))
            if isinstance(result, Exception):
                raise result
        self._check_reply(self.model.revise(self.estimate, self.texts, results))
        return self.render(results)

    def _check_reply(self, estimate: Estimate) -> int:
        size, limit = int(self.reply_bytes(estimate)), self.config.max_reply_bytes
        if size > limit:
            asked = f"the reply may take {size:,} bytes, and the limit is {limit:,} (--max-reply-bytes)"
            raise RefusalError(413, f"{asked}; send less at once, or choose options or a format that take less")
        return size
