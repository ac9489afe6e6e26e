"""The model routes' types. They are declared here and served by `Endpoint`, and built only when someone asks."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired

from fastapi import APIRouter, FastAPI, Path, Security
from fastapi.openapi.utils import get_openapi
from fastapi.security import HTTPBearer
from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from tachygraph.examples import EXAMPLES
from tachygraph.server import huggingface, vectors
from tachygraph.server.config import Config
from tachygraph.server.tasks import TaskProtocol
from tachygraph.tasks import TASKS


class Error(TypedDict):
    error: str


class Word(TypedDict):
    """Offsets count code points in the request's text."""

    start: int
    end: int
    text: str


class Span(Word):
    label: str
    score: float


class Row(TypedDict):
    id: str | int


class EntitiesRow(Row):
    entities: list[Span]


class SectionsRow(Row):
    sections: list[Span]


class Break(TypedDict):
    line: int
    nonbreaking: bool
    probability: float
    by: Literal["model", "hyphen"]


class LinebreaksRow(Row):
    text: str
    breaks: list[Break]


class Candidate(TypedDict):
    text: str
    logprob: float


class Gap(TypedDict):
    start: int
    lengths: list[float]
    beyond: float


class Lacuna(TypedDict):
    start: int
    end: int
    candidates: list[Candidate]
    gaps: list[Gap]


class Letter(TypedDict):
    text: str
    probability: float


class Position(TypedDict):
    start: int
    candidates: list[Letter]


class Date(TypedDict):
    distribution: list[float]
    periods: list[tuple[int, int]]
    peak: float
    mean: float


class Region(TypedDict):
    label: str
    distribution: dict[str, float]


class RestoreRow(Row):
    text: str
    lacunae: list[Lacuna]
    positions: list[Position]
    date: Date | None
    region: Region | None
    unknown_characters: list[str]
    labels_assumed: bool


class EmbedRow(Row):
    """With the format base64, `vectors` is a string of little-endian float32, word after word."""

    words: list[Word]
    rows: tuple[int, int]
    vectors: list[list[float]] | str
    bits_per_character: NotRequired[dict[str, float]]


class EntityGroup(TypedDict):
    entity_group: str
    score: float
    word: str
    start: int
    end: int


ROWS: dict[str, Any] = {
    "sections": SectionsRow,
    "entities": EntitiesRow,
    "linebreaks": LinebreaksRow,
    "restore": RestoreRow,
    "embed": EmbedRow,
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Error, "description": description}
    for status, description in {
        401: "The API key is missing or wrong.",
        403: "The request names an unknown host, or comes from a page of another site.",
        404: "No such model is loaded.",
        408: "The body arrived too slowly.",
        413: "The body, or the work or reply that it asks for, is over its limit.",
        422: "The body can't be used.",
        429: "The queue is full. Try again after `Retry-After` seconds.",
        503: "The device failed, memory ran out, or the server is stopping.",
    }.items()
}


def describe(app: FastAPI, tasks: Sequence[TaskProtocol], hub: huggingface.HuggingFace, config: Config) -> dict:
    router = APIRouter(dependencies=[Security(HTTPBearer())] if config.api_key else [], responses=_REFUSALS)
    loaded = [protocol for protocol in tasks if protocol.models]
    for protocol in loaded:
        _declare_task(router, protocol)
    if hub.models:

        @router.post(huggingface.ROUTE, operation_id="token_classification", summary="Hugging Face's protocol")
        def declared(  # type: ignore[empty-body]
            body: huggingface.TokenClassification,
            name: str = Path(json_schema_extra={"enum": list(hub.models)}),
        ) -> list[EntityGroup] | list[list[EntityGroup]]: ...

    schema = get_openapi(title=app.title, version=app.version, routes=[*router.routes, *app.routes])
    for protocol in loaded:
        request = schema["components"]["schemas"][protocol.request_type.__name__]
        request["properties"]["model"]["anyOf"][0]["enum"] = list(protocol.models)
        request["examples"] = [{"text": EXAMPLES[protocol.task][0], "model": next(iter(protocol.models))}]
    return schema


def _declare_task(router: APIRouter, protocol: TaskProtocol) -> None:
    def declared(body: Any) -> None: ...

    declared.__annotations__["body"] = protocol.request_type
    task, others = protocol.task, ["text/html", *([vectors.NPY] if TASKS[protocol.task].vectors else [])]
    router.add_api_route(
        f"/v1/{task}",
        declared,
        methods=["POST"],
        operation_id=task,
        summary=f"Run `{task}`",
        response_model=ROWS[task] | list[ROWS[task]],  # type: ignore[valid-type]
        response_description="A row for `text`, a list of rows for `texts`, or what `format` asks for.",
        responses={200: {"content": {media_type: {} for media_type in others}}},
    )
