"""Measurements of the HTTP server: its latency and throughput against the library's, its size and its cold start.

Each function takes a bundle, and as `load_options` any of `tachygraph.load`'s device, backend, precision, threads and
batch_tokens. In a result, `differing` counts the answers that differ from the library's by more than rounding.
"""

import base64
import json
import math
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import tachygraph
from tachygraph.bundle import Bundle
from tachygraph.errors import TachygraphError, UsageError
from tachygraph.formats.result import Result
from tachygraph.task import Text
from tachygraph.tasks import TASKS
from tachygraph_bench import hardware
from tachygraph_bench.serving_client import Client, HttpResponse, Server, crowd, request, running

_MB = 1e6
_TOLERANCES = {"fp32": 1e-3, "int8": 1e-3, "fp8": 2e-2, "fp16": 2e-2, "int16": 2e-2}


def http_overhead(bundle: Path, texts: Sequence[Text], *, seconds: float = 4, **load_options: Any) -> dict[str, Any]:
    """Time one request at a time for `seconds`, alternating with the same calls to the library.

    `added_ms` is the difference of the medians, which a slow model's jitter can hide. `outside_model_ms` is the round
    trip minus the tokenizing and inference time that the server reports. It includes decoding, so it is an upper bound.
    """
    messages, library = _messages(bundle, texts), []
    answers: list[HttpResponse] = []
    with (
        tachygraph.load(bundle, **load_options) as model,
        running(bundle, *flags(load_options)) as server,
        closing(Client(server.port)) as client,
    ):
        expected = [model(text) for text in texts]
        for message in messages:
            client.ask(message)
        deadline = time.perf_counter() + seconds
        while not answers or time.perf_counter() < deadline:
            _wait_for_idle_threads()
            for text in texts:
                began = time.perf_counter()
                model(text)
                library.append(time.perf_counter() - began)
            _wait_for_idle_threads()
            answers += [client.ask(message) for message in messages]
    trips = [answer.seconds for answer in answers]
    differing = _differing(answers, expected * (len(answers) // len(texts)), model.precision)
    return {
        "requests": len(answers),
        "library_p50_ms": 1000 * median(library),
        "http_p50_ms": 1000 * median(trips),
        "http_p99_ms": 1000 * float(np.percentile(trips, 99)),
        "added_ms": 1000 * (median(trips) - median(library)),
        "outside_model_ms": median(1000 * answer.seconds - _in_model_ms(answer) for answer in answers),
        "differing": differing,
    }


def http_throughput(
    bundle: Path, texts: Sequence[Text], *, clients: int = 64, rounds: int = 3, **load_options: Any
) -> dict[str, Any]:
    """Compare the throughput of concurrent `clients`, each sending one text per request, with that of `model.pipe`.

    Give several texts for each client. An untimed round fills both sides' caches before the timed `rounds`. The clients
    share this machine's CPUs with the server.
    """
    messages, library, served, differing = _messages(bundle, texts), [], [], 0
    with tachygraph.load(bundle, **load_options) as model, running(bundle, *flags(load_options)) as server:
        for _ in range(1 + rounds):
            _wait_for_idle_threads()
            began = time.perf_counter()
            expected = list(model.pipe(texts))
            library.append(len(texts) / (time.perf_counter() - began))
            _wait_for_idle_threads()
            answers, spent = crowd(server.port, messages, clients)
            served.append(len(texts) / spent)
            differing += _differing(answers, expected, model.precision)
    return {
        "clients": clients,
        "texts": len(texts),
        "library_texts_per_second": median(library[1:]),
        "http_texts_per_second": median(served[1:]),
        "ratio": median(served[1:]) / median(library[1:]),
        "differing": differing,
    }


def serving_memory(bundle: Path, texts: Sequence[Text], *, clients: int = 64, **load_options: Any) -> dict[str, Any]:
    """Measure the server's resident memory, with mapped weights, when ready and at its peak under load, on Linux."""
    if sys.platform != "linux":
        raise UsageError("a server's peak memory can be read only on Linux")
    with running(bundle, *flags(load_options)) as server:
        ready = resident_mb(server, "VmRSS")
        _require_success(crowd(server.port, _messages(bundle, texts), clients)[0])
        return {"clients": clients, "texts": len(texts), "ready_mb": ready, "peak_mb": resident_mb(server, "VmHWM")}


def cold_start(bundle: Path, text: Text, *, rounds: int = 3, **load_options: Any) -> dict[str, Any]:
    """Time `tachygraph serve` from launch to first answer. The first launch may run probes, so it is shown apart."""
    (message,), times = _messages(bundle, [text]), []
    for _ in range(1 + rounds):
        began = time.perf_counter()
        with running(bundle, *flags(load_options)) as server, closing(Client(server.port)) as client:
            _require_success([client.ask(message)])
            times.append(time.perf_counter() - began)
    return {"first_start_seconds": times[0], "seconds": median(times[1:])}


def install_size(project: Path) -> dict[str, Any]:
    """Install a checkout or wheel with the extra `serve` into an empty folder, without `.pyc` files, and size it."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", folder]
        done = subprocess.run([*command, f"{Path(project).resolve()}[serve]"], capture_output=True, text=True)
        if done.returncode:
            raise TachygraphError(f"pip could not install {project}: {done.stderr[-2000:]}")
        sizes: Counter[str] = Counter()
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            sizes[file.relative_to(folder).parts[0]] += file.stat().st_size
    return {"mb": sizes.total() / _MB, "largest_mb": {name: size / _MB for name, size in sizes.most_common(8)}}


def resident_mb(server: Server, field: str) -> float:
    """Return the server's resident memory. `field` is VmRSS for the current size, or VmHWM for the peak."""
    return hardware.process_mb(server.process.pid, field) or 0.0


def same_answer(row: dict[str, Any], result: Result, tolerance: float) -> bool:
    """Return whether a row from the server equals the library's `result`, arrays included, within `tolerance`."""
    for name, expected in ((field.name, getattr(result, field.name)) for field in fields(result)):
        if isinstance(expected, np.ndarray):  # The server sends an array as a list or in base64.
            sent = row[name]
            values = np.frombuffer(base64.b64decode(sent), "<f4") if isinstance(sent, str) else np.ravel(sent)
            if values.size != expected.size or not np.allclose(values, expected.ravel(), 0, tolerance):
                return False
            row = {key: row[key] for key in row.keys() - {name}}
    return same_row(row, result, tolerance)


def same_row(row: dict[str, Any], result: Result, tolerance: float) -> bool:
    """Return whether a JSON row equals `result.row()`, with numbers allowed to differ by `tolerance`."""
    return _close({key: row[key] for key in row.keys() - {"id", "rows"}}, result.row(), tolerance)


def flags(load_options: dict[str, Any]) -> list[str]:
    """Return the command-line options that match keywords of `tachygraph.load`."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in load_options.items() if value]


def _close(ours: Any, theirs: Any, tolerance: float) -> bool:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(_close(ours[key], theirs[key], tolerance) for key in theirs)
    if isinstance(theirs, list) and isinstance(ours, list):
        return len(ours) == len(theirs) and all(_close(*pair, tolerance) for pair in zip(ours, theirs, strict=True))
    if isinstance(theirs, float) and isinstance(ours, float):
        return math.isclose(ours, theirs, rel_tol=tolerance / 100, abs_tol=tolerance)
    return bool(ours == theirs)


def _differing(answers: Sequence[HttpResponse], expected: Sequence[Result], precision: str) -> int:
    _require_success(answers)
    pairs = zip(answers, expected, strict=True)
    return sum(not same_answer(json.loads(answer.body), result, _TOLERANCES[precision]) for answer, result in pairs)


def _require_success(answers: Sequence[HttpResponse]) -> None:
    for answer in answers:
        if answer.status != 200:
            raise TachygraphError(f"the server answered {answer.status}: {answer.body.decode()}")


def _messages(bundle: Path, texts: Sequence[Text]) -> list[bytes]:
    if not texts:
        raise UsageError("there are no texts to send")
    task = Bundle.open(bundle).manifest.task
    form = "base64" if TASKS[task].vectors else "json"
    return [request(f"/v1/{task}", {"text": text, "format": form}) for text in texts]


def _in_model_ms(answer: HttpResponse) -> float:
    return sum(map(float, re.findall(rb"(?:tokenizing|inference);dur=([0-9.]+)", answer.head)))


def _wait_for_idle_threads() -> None:
    """Pause between the two sides, because a runtime's threads spin after their last work and would slow the other."""
    time.sleep(0.1)
