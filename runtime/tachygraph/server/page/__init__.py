"""The web page at `/`. It asks the model routes for the HTML report, and shows that."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

from fastapi import FastAPI, Response

from tachygraph.corpus.engine import task_options
from tachygraph.formats import html
from tachygraph.options import OptionField
from tachygraph.spec import TaskSpec

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def add_routes(app: FastAPI, specs: Sequence[TaskSpec]) -> None:
    """Serve the page, with the hints, examples and options of these tasks."""
    page = cache(lambda: _index(specs))

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def index() -> Response:
        return Response(page(), media_type="text/html", headers=_HEADERS)

    @app.get("/page.js", include_in_schema=False)
    async def script() -> Response:
        return Response(_read("page.js"), media_type="text/javascript", headers=_HEADERS)


@cache
def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _index(specs: Sequence[TaskSpec]) -> str:
    tasks = {
        spec.name: {"hint": spec.hint, "examples": spec.examples, "options": list(map(_control, task_options(spec)))}
        for spec in specs
    }
    data = json.dumps(tasks, ensure_ascii=False).replace("<", "\\u003c")
    return Template(_read("index.html")).substitute(style=html.stylesheet() + _read("page.css"), tasks=data)


def _control(option: OptionField) -> dict[str, Any]:
    """Describe an option's form field. `type` is the attribute of its `input` element."""
    kind = "checkbox" if option.type is bool else "text" if option.type in (str, str | None) else "number"
    return {
        "name": option.name,
        "type": kind,
        "initial": option.default,
        "choices": option.choices,
        "help": option.help,
    }
