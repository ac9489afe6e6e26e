"""What passes between a protocol, the dispatcher and the connection."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from tachygraph.batcher import Job
from tachygraph.errors import DocumentError
from tachygraph.model import Model
from tachygraph.tasks.base import Text, as_string

_BYTES_PER_CHARACTER = 64
"""What a text costs in memory while it runs."""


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


@dataclass(eq=False, slots=True, kw_only=True)
class Call:
    """A checked request."""

    name: str
    model: Model
    texts: Sequence[Text]
    options: dict[str, Any]
    render: Callable[[list[Any]], Reply]
    listed_as: str | None
    """The field that held the texts, if the request gave a list of them."""
    extra_memory: int = 0
    """Bytes that the call needs beyond the usual for its length."""
    job: Job = field(default_factory=Job)
    characters: int = field(init=False)

    def __post_init__(self) -> None:
        self.characters = sum(1 + len(as_string(text)) for text in self.texts)

    @property
    def memory(self) -> int:
        return _BYTES_PER_CHARACTER * self.characters + self.extra_memory

    def reply(self, results: list[Any]) -> Reply:
        for index, result in enumerate(results):
            if isinstance(result, DocumentError):
                raise RefusalError(422, f"{self.listed_as}[{index}]: {result}" if self.listed_as else str(result))
        return self.render(results)
