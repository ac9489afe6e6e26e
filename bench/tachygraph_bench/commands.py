"""tachygraph through its command line and its server, beside the library."""

import json
import math
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

import tachygraph
from tachygraph.errors import TachygraphError
from tachygraph.results import Embeddings, Result
from tachygraph_bench import serving, timing
from tachygraph_bench.corpus import characters, joined
from tachygraph_bench.options import Options
from tachygraph_bench.plugin import TOLERANCES
from tachygraph_bench.processes import reason
from tachygraph_bench.records import OURS, Record
from tachygraph_bench.subjects import Subject
from tachygraph_bench.tasks import plugin_for

_FILE_CHARACTERS = 50_000_000
_EMBED_CHARACTERS = 300_000
"""Their vectors take a gigabyte."""
_COMPARED = 64
_CLIENTS = 64
_MOST_DIFFERING = 0.05
"""In FP32 and int16, at most a rare near tie makes a text's answer depend on its batch."""


def _loading(subject: Subject, options: Options) -> dict[str, Any]:
    own = {"backend": options.backend, "precision": options.precision, "batch_tokens": options.batch_tokens}
    return own | {"device": subject.setup.device, "threads": subject.setup.threads}


def _pass_seconds(model: tachygraph.Model, texts: Sequence[Any]) -> float:
    if model.device != "cpu":  # it prepares each new shape on first sight
        deque(model.pipe(texts), 0)
    began = perf_counter()
    deque(model.pipe(texts), 0)
    return perf_counter() - began


def _record(name: str, measure: str, precision: str, take: Callable[[], dict[str, Any]]) -> Record:
    record = Record(model=name, system=OURS, role="ours", precision=precision, measure=measure)
    try:
        record.details = take()
    except (TachygraphError, OSError, subprocess.TimeoutExpired) as error:
        record.status, record.note = "failed", reason(error)
    compared = record.details.get("requests") or record.details.get("texts", 0)
    if precision in ("fp32", "int16") and record.details.get("differing", 0) > max(1, _MOST_DIFFERING * compared):
        record.status, record.note = "wrong", f"{record.details['differing']} answers are not the library's"
    return record


def command_line(name: str, subject: Subject, options: Options) -> Iterator[Record]:
    """Start-up would swamp a short corpus, so the command runs on one copy of it and on several.

    The difference is set against the library on as many copies. Both profit alike from the words that they cache.
    """
    setup, loading = subject.setup, _loading(subject, options)
    limit = _EMBED_CHARACTERS if setup.task == "embed" else _FILE_CHARACTERS
    with tachygraph.load(setup.bundle, **loading) as model:
        corpus = [joined(text, "\n") for text in timing.sample(subject.texts, limit)]
        texts = timing.fit(corpus, lambda sample: _pass_seconds(model, sample), options.budget / 3)
        copies = min(math.ceil(options.budget / _pass_seconds(model, texts)), limit // sum(map(characters, texts)) or 1)
        library = _pass_seconds(model, texts * copies)
        expected = list(model.pipe(texts[:_COMPARED]))

    def take() -> dict[str, Any]:
        (short, _), (long, rows) = (_run(subject, loading, texts * count, options.timeout) for count in (1, 1 + copies))
        pairs = zip(rows, expected, strict=False)
        rounding = TOLERANCES.get(model.precision, TOLERANCES[setup.precision])
        differing = sum(not _same(row, result, rounding) for row, result in pairs)
        pace = {"share_of_library": library / (long - short)} if long > short else {}
        times = {"cli_seconds": long - short, "library_seconds": library, "one_copy_seconds": short}
        return pace | times | {"copies": copies, "texts": len(texts), "differing": differing}

    yield _record(name, "cli", model.precision, take)


def _same(row: dict[str, Any], result: Result, rounding: float) -> bool:
    return (
        row["words"] == result.row()["words"]
        if isinstance(result, Embeddings)
        else serving.same_answer(row, result, rounding)
    )


def _run(subject: Subject, loading: dict[str, Any], texts: Sequence[str], timeout: float) -> tuple[float, list[Any]]:
    """The command's wall time, from JSON Lines to JSON Lines, and its first rows."""
    setup = subject.setup
    with tempfile.TemporaryDirectory() as name:
        source, target = Path(name, "texts.jsonl"), Path(name, "rows.jsonl")
        with source.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
        command = [sys.executable, "-m", "tachygraph", setup.task, str(source), "--model", str(setup.bundle)]
        command += [f"--{key.replace('_', '-')}={value}" for key, value in loading.items() if value]
        command += {"embed": ["-o", str(Path(name, "vectors.npy"))], "restore": ["--notation=model"]}.get(
            setup.task, []
        )
        with target.open("wb") as output:
            began = perf_counter()
            done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, timeout=timeout)
            seconds = perf_counter() - began
        if done.returncode:
            raise TachygraphError(f"the command failed: {done.stderr.decode(errors='replace')[-300:]}")
        with target.open("rb") as lines:
            rows = [json.loads(line) for line in islice(lines, _COMPARED)]
            count = len(rows) + sum(1 for _ in lines)
    if count != len(texts):
        raise TachygraphError(f"the command wrote {count} rows for {len(texts)} texts")
    return seconds, rows


def server(name: str, subject: Subject, options: Options) -> Iterator[Record]:
    setup, loading, plugin = subject.setup, _loading(subject, options), plugin_for(subject.setup.task)
    bundle, seconds = setup.bundle, options.budget
    if not find_spec("fastapi"):
        note = "fastapi is not installed (extra [serve])"
        yield Record(model=name, system="server", role="other", precision="", measure="all", status="absent", note=note)
        return
    shorts = plugin.shorts(setup, subject.texts)
    with tachygraph.load(bundle, **loading) as model:
        fitting = timing.fit(shorts, lambda sample: _pass_seconds(model, sample), seconds / 3)
    few, many = fitting[:16], shorts[: max(_CLIENTS, min(len(fitting), 32 * _CLIENTS))]
    measures: dict[str, Callable[[], dict[str, Any]]] = {
        "http_overhead": lambda: serving.http_overhead(bundle, few, seconds=seconds, **loading),
        "http_throughput": lambda: serving.http_throughput(bundle, many, clients=_CLIENTS, rounds=2, **loading),
        "serving_memory": lambda: serving.serving_memory(bundle, many, clients=_CLIENTS, **loading),
        "cold_start": lambda: serving.cold_start(bundle, few[0], **loading),
    }
    for measure, take in measures.items():
        yield _record(name, measure, model.precision, take)


def install(name: str, project: Path) -> Record:
    return _record(name, "install_size", "", lambda: serving.install_size(project))
