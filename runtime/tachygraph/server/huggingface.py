"""`POST /models/<name>` speaks Hugging Face's token-classification protocol."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from pydantic import Field
from starlette.types import Scope
from typing_extensions import TypedDict  # pydantic refuses the one in typing before Python 3.12.

from tachygraph.corpus.engine import Processor, parse_options
from tachygraph.formats.document import Document
from tachygraph.formats.write.base import Writer
from tachygraph.model import Model
from tachygraph.server.bodies import Pieces, RequestBody, Several, read, unknown_model
from tachygraph.server.calls import Call, RefusalError, json_reply, rows
from tachygraph.server.config import Config
from tachygraph.spec import TaskSpec
from tachygraph.tasks import TASKS

ROUTE = "/models/{name}"


class Parameters(RequestBody):
    aggregation_strategy: Literal["simple", "first", "average", "max", "none"] | None = None
    ignore_labels: Pieces | None = None
    stride: int | None = None


class TokenClassification(RequestBody):
    inputs: str | Several[str]
    parameters: Parameters | None = None
    options: dict[str, Any] | None = Field(None, description="Hints for the Hub's own servers. They have no effect.")


class EntityGroup(TypedDict):
    entity_group: str
    score: float
    word: str
    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class _GroupWriter(Writer):
    ignored: set[str]
    offsets = True

    def document(self, document: Document, result: Any) -> bytes:
        groups: list[EntityGroup] = [
            {"entity_group": label, "score": score, "word": word, "start": start, "end": end}
            for start, end, label, word, score in getattr(result, self.spec.items or "")
            if label not in self.ignored
        ]
        return orjson.dumps(groups, option=orjson.OPT_APPEND_NEWLINE)


class HuggingFace:
    """Turns the body of a request for any token classifier into a call."""

    def __init__(self, models: Mapping[str, Model], config: Config) -> None:
        self._config = config
        self.models = {name: model for name, model in models.items() if TASKS[model.task].tagger}

    def __call__(self, body: bytearray, scope: Scope) -> Call:
        name = scope["path_params"]["name"]
        if (model := self.models.get(name)) is None:
            tasks = " or ".join(sorted(f"`{each.name}`" for each in TASKS.values() if each.tagger))
            raise unknown_model(f"no {tasks} model has that name", self.models)
        spec, request = TASKS[model.task], read(TokenClassification, body)
        parameters, listed = request.parameters or Parameters(), not isinstance(request.inputs, str)
        options, text_options = parse_options(spec, _option_values(spec, parameters))
        ignored = {"O", *(parameters.ignore_labels or ())}
        writer = _GroupWriter(spec=spec, bundle=model.bundle, options=options, ignored=ignored)
        texts = [request.inputs] if isinstance(request.inputs, str) else request.inputs
        return Call(
            name=name,
            model=model,
            processor=Processor(writer, text_options),
            documents=[Document(None, text) for text in texts],
            listed_as="inputs" if listed else None,
            render=lambda pieces: json_reply(rows(pieces), listed=listed),
            reply_bytes=lambda estimate: estimate.json + len("[],") * (1 + len(texts)),
            config=self._config,
        )


def _option_values(spec: TaskSpec, parameters: Parameters) -> dict[str, Any]:
    """Translate the parameters into the task's options. One that can't be honoured is refused, and never ignored."""
    task, strategy = spec.name, parameters.aggregation_strategy or "simple"
    overlap = spec.tagger and spec.tagger.overlap
    if parameters.stride not in (None, overlap):
        raise RefusalError(422, f"parameters.stride: windows of `{task}` always overlap by {overlap} tokens")
    if strategy == "none":
        raise RefusalError(422, "parameters.aggregation_strategy: this server gives spans, not single tokens")
    if strategy != "simple" and not hasattr(spec.options, "aggregation"):
        raise RefusalError(422, f"parameters.aggregation_strategy: `{task}` has its own vote; give simple, or nothing")
    return {"aggregation": strategy}
