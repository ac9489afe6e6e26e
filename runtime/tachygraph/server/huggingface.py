"""`POST /models/<name>`: Hugging Face's token-classification protocol."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field
from starlette.types import Scope

from tachygraph.model import Model
from tachygraph.server.bodies import Body, Pieces, Several, read, unknown_model
from tachygraph.server.calls import Call, RefusalError, Reply, json_reply
from tachygraph.server.config import Config
from tachygraph.tasks.entities import Aggregation
from tachygraph.tasks.entities import task as entities
from tachygraph.tasks.sections import task as sections

ROUTE = "/models/{name}"
_OVERLAPS = {"entities": entities.OVERLAP, "sections": sections.OVERLAP}


class Parameters(Body):
    aggregation_strategy: Aggregation | Literal["none"] | None = None
    ignore_labels: Pieces | None = None
    stride: int | None = None


class TokenClassification(Body):
    inputs: str | Several[str]
    parameters: Parameters | None = None
    options: dict[str, Any] | None = Field(None, description="Hints for the Hub's own servers. They have no effect.")


class HuggingFace:
    def __init__(self, models: Mapping[str, Model], config: Config) -> None:
        self._config = config
        self.models = {name: model for name, model in models.items() if model.task in _OVERLAPS}

    def __call__(self, body: bytearray, scope: Scope) -> Call:
        name = scope["path_params"]["name"]
        if (model := self.models.get(name)) is None:
            raise unknown_model("no `entities` or `sections` model has that name", self.models)
        request = read(TokenClassification, body)
        parameters, inputs = request.parameters or Parameters(), request.inputs
        ignored = {"O", *(parameters.ignore_labels or ())}

        def render(results: list[Any]) -> Reply:
            found = [
                [
                    {"entity_group": label, "score": score, "word": word, "start": start, "end": end}
                    for start, end, label, word, score in getattr(result, model.task)
                    if label not in ignored
                ]
                for result in results
            ]
            return json_reply(found[0] if isinstance(inputs, str) else found)

        texts, listed_as = ([inputs], None) if isinstance(inputs, str) else (inputs, "inputs")
        return Call(
            name=name,
            model=model,
            texts=texts,
            options=_options(model, parameters),
            render=render,
            reply_bytes=lambda estimate: estimate.json + len("[],") * (1 + len(texts)),
            listed_as=listed_as,
            config=self._config,
        )


def _options(model: Model, parameters: Parameters) -> dict[str, Any]:
    """A parameter that can't be honoured is refused, not ignored."""
    task, strategy = model.task, parameters.aggregation_strategy or "simple"
    if parameters.stride not in (None, _OVERLAPS[task]):
        raise RefusalError(422, f"parameters.stride: windows of `{task}` always overlap by {_OVERLAPS[task]} tokens")
    if strategy == "none":
        raise RefusalError(422, "parameters.aggregation_strategy: this server gives spans, not single tokens")
    if hasattr(model.options(), "aggregation"):
        return {"aggregation": strategy}
    if strategy != "simple":
        raise RefusalError(422, f"parameters.aggregation_strategy: `{task}` has its own vote; give simple, or nothing")
    return {}
