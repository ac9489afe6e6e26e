"""`POST /v1/<task>`: the rows of the command line, an HTML report, or vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, create_model
from starlette.types import Scope

from tachygraph.formats import html
from tachygraph.model import Model
from tachygraph.server import vectors
from tachygraph.server.bodies import Body, Pieces, Several, read, unknown_model
from tachygraph.server.calls import Call, RefusalError, Reply, json_reply
from tachygraph.server.config import Config
from tachygraph.task import Estimate, Text, escaped_size
from tachygraph.tasks import TASKS

_ROW_BYTES, _HEADING_BYTES, _PAGE_BYTES = 48, 192, 16 << 10
"""What a reply adds to the estimates: around a row, above a document's drawing, and around the whole report."""

Id = Annotated[str, Field(max_length=1024)] | Annotated[int, Field(ge=-(2**63), lt=2**63)]


def request_type(task: str) -> type[Body]:
    """Its options are those of the library, which also checks their ranges."""
    pieces = TASKS[task].pieces
    kind: Any = str | Pieces if pieces else str
    formats: Any = Literal["json", "html", "base64", "npy"] if TASKS[task].vectors else Literal["json", "html"]
    declared: dict[str, Any] = {
        "text": (kind | None, Field(None, description="One text. The answer is one row.")),
        "texts": (Several[kind] | None, Field(None, description="Instead of `text`. The answer is a list of rows.")),
        "id": (Id | None, Field(None, description="The row's id, with `text`. By default 1.")),
        "ids": (Several[Id] | None, Field(None, description="The rows' ids, with `texts`. By default 1, 2, ...")),
        "model": (str | None, Field(None, description="A loaded model's name. Needed if the task has several.")),
        "format": (formats | None, Field(None, description="By default json.")),
        **{option.name: (option.type, option.default) for option in fields(TASKS[task].options)},
    }
    if pieces:
        declared[pieces] = (Pieces | None, Field(None, description=f"Instead of `text`: its {pieces}."))
    return create_model(f"{task.capitalize()}Request", __base__=Body, **declared)


class TaskProtocol:
    def __init__(self, task: str, models: Mapping[str, Model], config: Config) -> None:
        self.task, self._config = task, config
        self.models = {name: model for name, model in models.items() if model.task == task}
        self.request_type = request_type(task) if self.models else Body
        self._options = [option.name for option in fields(TASKS[task].options)]

    def __call__(self, body: bytearray, scope: Scope) -> Call:
        if not self.models:
            raise unknown_model(f"the server was started without a model for `{self.task}`", ())
        request: Any = read(self.request_type, body)
        name = self._choose(request.model)
        model, info = self.models[name], TASKS[self.task]
        texts, ids = _documents(request, info.pieces)
        options = {option: getattr(request, option) for option in self._options}
        single, form = request.texts is None, request.format
        if info.vectors:
            form = form or vectors.accepted(scope)
            vectors.check(form, len(texts), score=request.score)

        def reply_bytes(estimate: Estimate) -> float:
            values = estimate.values * vectors.BYTES_PER_VALUE.get(form, 0)
            if form == "npy":
                return values
            names = escaped_size(map(str, ids))
            if form == "html":
                return estimate.html + names + _HEADING_BYTES * len(ids) + _PAGE_BYTES
            return estimate.json + names + _ROW_BYTES * len(ids) + values

        def render(results: list[Any]) -> Reply:
            if form == "html":
                return _report(model, ids, texts, results)
            if form == "npy":
                return vectors.npy(model, results)
            rows = [{"id": each, **result.row()} for each, result in zip(ids, results, strict=True)]
            if info.vectors:
                vectors.attach(rows, results, form)
            return json_reply(rows[0] if single else rows)

        return Call(
            name=name,
            model=model,
            texts=texts,
            options=options,
            render=render,
            reply_bytes=reply_bytes,
            listed_as=None if single else "texts",
            config=self._config,
        )

    def _choose(self, name: str | None) -> str:
        if name is None and len(self.models) == 1:
            return next(iter(self.models))
        if name is None:
            raise RefusalError(422, f"model: say which of these should answer: {', '.join(self.models)}")
        if name not in self.models:
            raise unknown_model(f"no `{self.task}` model has that name", self.models)
        return name


def _documents(request: Any, pieces: str | None) -> tuple[Sequence[Text], Sequence[str | int]]:
    names = ("text", pieces, "texts") if pieces else ("text", "texts")
    given = [value for name in names if (value := getattr(request, name)) is not None]
    if len(given) != 1:
        raise RefusalError(422, f"give either `{'` or `'.join(names)}`")
    if (request.ids if request.texts is None else request.id) is not None:
        raise RefusalError(422, "`id` goes with `text`, and `ids` with `texts`")
    if request.texts is None:
        return given, [1 if request.id is None else request.id]
    if request.ids is not None and len(request.ids) != len(request.texts):
        raise RefusalError(422, f"there are {len(request.ids):,} ids for {len(request.texts):,} texts")
    return request.texts, request.ids or range(1, len(request.texts) + 1)


def _report(model: Model, ids: Sequence[str | int], texts: Sequence[Text], results: list[Any]) -> Reply:
    documents = map(partial(html.document, model.bundle), map(str, ids), texts, results)
    page = "".join([html.opening(), html.heading(model.bundle), *documents, html.closing()])
    return Reply(page.encode(), "text/html; charset=utf-8")
