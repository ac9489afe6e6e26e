"""The web page at `/`. It asks the model routes for the HTML report, and shows that."""

import json
from functools import cache
from importlib.resources import files
from string import Template

from fastapi import FastAPI, Response

from tachygraph.examples import EXAMPLES
from tachygraph.formats import html

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def add_routes(app: FastAPI) -> None:
    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def index() -> Response:
        return Response(_index(), media_type="text/html", headers=_HEADERS)

    @app.get("/page.js", include_in_schema=False)
    async def script() -> Response:
        return Response(_read("page.js"), media_type="text/javascript", headers=_HEADERS)


@cache
def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


@cache
def _index() -> str:
    examples = json.dumps(EXAMPLES, ensure_ascii=False).replace("<", "\\u003c")
    return Template(_read("index.html")).substitute(style=html.stylesheet() + _read("page.css"), examples=examples)
