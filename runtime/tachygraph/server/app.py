"""The routes."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Literal

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route

from tachygraph import __version__
from tachygraph.errors import UsageError
from tachygraph.model import Model
from tachygraph.server import huggingface, info, page
from tachygraph.server.admission import Admission
from tachygraph.server.config import Config
from tachygraph.server.dispatch import Dispatcher
from tachygraph.server.endpoint import Endpoint, Parser
from tachygraph.server.metrics import Metrics
from tachygraph.server.tasks import TaskProtocol
from tachygraph.tasks import TASKS


def create_app(models: Sequence[Model], config: Config | None = None) -> FastAPI:
    """An ASGI application for loaded models, which stay the caller's to close."""
    config, named = config or Config(), _by_name(models)
    admission, dispatcher = Admission(config), Dispatcher(named, config.max_requests)
    metrics = Metrics(named, lambda: admission.requests)

    # FastAPI's documentation pages would load their scripts from elsewhere.
    app = FastAPI(title="tachygraph", version=__version__, docs_url=None, redoc_url=None)
    tasks, hub = [TaskProtocol(task, named, config) for task in TASKS], huggingface.HuggingFace(named)
    parsers: dict[str, Parser] = {**{f"/v1/{each.task}": each for each in tasks}, huggingface.ROUTE: hub}
    endpoint = partial(Endpoint, config=config, admission=admission, dispatcher=dispatcher, metrics=metrics)
    app.router.routes[:0] = [
        Route(route, endpoint(route=route, parse=parse), methods=["POST"]) for route, parse in parsers.items()
    ]
    _add_status_routes(app, info.gather(named, config), metrics)
    page.add_routes(app)

    @cache
    def schema() -> dict:
        from tachygraph.server.openapi import describe

        return describe(app, tasks, hub, config)

    app.openapi = schema  # type: ignore[method-assign]

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        return JSONResponse(
            {"error": f"{error.detail}; /openapi.json lists the routes"}, error.status_code, error.headers
        )

    if config.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.cors_origins,
            allow_methods=("GET", "POST"),
            allow_headers=("authorization",),
            expose_headers=("retry-after", "server-timing", "x-demo-model", "x-word-counts"),
        )
    return app


def _by_name(models: Sequence[Model]) -> Mapping[str, Model]:
    named: dict[str, Model] = {}
    for model in models:
        if (other := named.setdefault(model.bundle.name, model)) is not model:
            paths = f"{other.bundle.path} and {model.bundle.path}"
            raise UsageError(f"{paths} are both named {model.bundle.name}: requests pick a model by its folder's name")
    return named


def _add_status_routes(app: FastAPI, facts: info.Info, metrics: Metrics) -> None:
    @app.get("/health", operation_id="health", summary="Answers once every model is loaded, checked and warm")
    async def health() -> dict[Literal["status"], Literal["ok"]]:
        return {"status": "ok"}

    @app.get("/info", operation_id="info", summary="The models, how they run, and the limits")
    async def describe() -> info.Info:
        return facts

    @app.get("/metrics", operation_id="metrics", summary="For Prometheus", response_class=PlainTextResponse)
    async def expose() -> Response:
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)
