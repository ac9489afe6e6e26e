"""A sixth task is defined in this file alone, and works in the library, on the command line and in the server."""

import csv
import json
import shutil
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import pytest
from typer.testing import CliRunner

import tachygraph
from tachygraph.bundle import DEMO_BUNDLES, Bundle
from tachygraph.cli import build_app
from tachygraph.tasks import TASKS, Estimate, Help, Options, Result, Task, TaskSpec, register
from tachygraph_kernels.rows import LENGTH, Rows, lengths_of


@dataclass(frozen=True, kw_only=True)
class CertaintyOptions(Options):
    pooling: Annotated[Literal["mean", "min"], Help("How to pool the tokens.")] = "mean"
    digits: Annotated[int, Help("Round to this many digits.", (0, 4))] = 2


@dataclass(frozen=True)
class Certainty(Result):
    tokens: int
    certainty: float


class CertaintyTask(Task):
    """Takes a text's bytes for token ids, and pools the probabilities of their likeliest labels."""

    def run(self, texts, forward, options):
        ids = [[0, *text.encode()[:100], 2] for text in texts]
        rows = Rows({"input_ids": np.concatenate(ids).astype(np.int64)}, {LENGTH: lengths_of(ids)})
        best = forward(rows, ("probabilities",))["probabilities"].max(axis=1)
        pool = getattr(np, options.pooling)
        parts = np.split(best, np.cumsum(rows.lengths)[:-1])
        return [Certainty(len(part), round(float(pool(part)), options.digits)) for part in parts]

    def estimate(self, texts, options):
        return Estimate(work=102 * len(texts), memory=0, json=64 * len(texts), html=512 * len(texts))


SPEC = TaskSpec(
    name="certainty",
    summary="Say how certain the network is.",
    pipeline=CertaintyTask,
    result=Certainty,
    options=CertaintyOptions,
    examples=("in nomine",),
)
TEXT = SPEC.examples[0]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The task is registered for this module only. Its bundle is a demo network under the new task's name."""
    path = shutil.copytree(DEMO_BUNDLES / "demo-entities", tmp_path_factory.mktemp("new") / "toy")
    replace(Bundle.open(path).manifest, task=SPEC.name, demo=None).write(path)
    register(SPEC)
    try:
        with tachygraph.load(path, task=SPEC.name, device="cpu", threads=1) as model:
            yield model
    finally:
        del TASKS[SPEC.name]


@pytest.fixture
def row(model):
    return {"id": 1, "tokens": 11, "certainty": model(TEXT, pooling="min", digits=3).certainty}


@pytest.fixture
def command(model):
    def run(*arguments):
        given = [SPEC.name, "--model", str(model.bundle.path), "--device", "cpu", "--threads", "1", "--text", TEXT]
        done = CliRunner().invoke(build_app(), [*given, "--pooling", "min", "--digits", "3", *arguments])
        assert done.exit_code == 0, done.exception
        return done.stdout

    return run


@pytest.fixture
def client(model):
    testclient = pytest.importorskip("fastapi.testclient")
    from tachygraph.server.app import create_app

    with testclient.TestClient(create_app([model]), base_url="http://localhost") as client:
        yield client


def test_the_library(model):
    assert list(model.pipe([TEXT, ""])) == [model(TEXT), Certainty(2, model("").certainty)]
    assert 0 < model(TEXT, pooling="min").certainty < model(TEXT).certainty <= 1
    with pytest.raises(tachygraph.UsageError, match="digits must be a whole number from 0 to 4"):
        model(TEXT, digits=5)


def test_the_help(command):
    shown = " ".join(command("--help").split())
    assert f"{SPEC.summary} Formats: jsonl, csv, html." in shown
    assert "mean|min" in shown and "How to pool the tokens. [default: mean]" in shown


def test_every_format(command, row):
    assert json.loads(command()) == row
    (record,) = csv.DictReader(command("--format", "csv").removeprefix("\ufeff").splitlines())
    assert record == {name: str(value) for name, value in row.items()} | {"error": ""}
    for format in ("html", "terminal"):
        assert str(row["certainty"]) in command("--format", format).rpartition("<main>")[2]


def test_the_server(client, command, row):
    body = {"text": TEXT, "pooling": "min", "digits": 3}
    assert client.post("/v1/certainty", json=body).json() == row
    assert client.post("/v1/certainty", json=body | {"format": "html"}).text == command("--format", "html")
    assert client.post("/v1/certainty", json=body | {"digits": 5}).status_code == 422
    assert client.get("/health").status_code == 200
    (entry,) = client.get("/info").json()["models"]
    assert (entry["task"], entry["options"]) == (SPEC.name, {"pooling": "mean", "digits": 2})
    assert "How to pool the tokens." in client.get("/").text


def test_the_schema(client):
    api = client.get("/openapi.json").json()
    schemas = api["components"]["schemas"]
    assert api["paths"]["/v1/certainty"]["post"]["operationId"] == SPEC.name
    assert schemas["CertaintyRow"]["required"] == ["id", "tokens", "certainty"]
    assert schemas["CertaintyRow"]["properties"]["certainty"]["type"] == "number"
    options = schemas["CertaintyRequest"]["properties"]
    assert options["pooling"]["enum"] == ["mean", "min"]
    assert (options["digits"]["description"], options["digits"]["maximum"]) == ("Round to this many digits.", 4)
