"""What HTTP adds to the library, and what a server costs in disk, memory and time to start.

`loading` is any of `tachygraph.load`'s device, backend, precision, threads and batch_tokens. Every answer that is
timed is also checked against the library's: `differing` counts those that differ by more than rounding.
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
from contextlib import AbstractContextManager, closing
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import tachygraph
from tachygraph.bundle import Bundle
from tachygraph.errors import TachygraphError, UsageError
from tachygraph.results import Embeddings, Result
from tachygraph.tasks.base import Text
from tachygraph_bench.serving_client import Answer, Client, Server, crowd, request, running

_MB = 1e6
_ROUNDING = {"fp32": 1e-3, "int8": 1e-3, "fp16": 2e-2, "int16": 2e-2}


def http_overhead(bundle: Path, texts: Sequence[Text], *, seconds: float = 4, **loading: Any) -> dict[str, Any]:
    """One short request at a time, in turns with the same call to the library.

    `added_ms` is the difference of the medians. A slow model's own jitter can hide it, so `outside_model_ms` is each
    round trip less the tokenizing and inference that the server reports: an upper bound, as it includes decoding.
    """
    messages, library = _messages(bundle, texts), []
    answers: list[Answer] = []
    with (
        tachygraph.load(bundle, **loading) as model,
        _server(bundle, loading) as server,
        closing(Client(server.port)) as client,
    ):
        expected = [model(text) for text in texts]
        for message in messages:
            client.ask(message)
        deadline = time.perf_counter() + seconds
        while not answers or time.perf_counter() < deadline:
            _settle()
            for text in texts:
                began = time.perf_counter()
                model(text)
                library.append(time.perf_counter() - began)
            _settle()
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
    bundle: Path, texts: Sequence[Text], *, clients: int = 64, rounds: int = 3, **loading: Any
) -> dict[str, Any]:
    """One text a request from many clients, in turns with `model.pipe`. Give several texts for each client.

    Both sides first see every text once, so both have their caches full. The clients run on this machine's CPUs.
    """
    messages, library, served, differing = _messages(bundle, texts), [], [], 0
    with tachygraph.load(bundle, **loading) as model, _server(bundle, loading) as server:
        for _ in range(1 + rounds):
            _settle()
            began = time.perf_counter()
            expected = list(model.pipe(texts))
            library.append(len(texts) / (time.perf_counter() - began))
            _settle()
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


def serving_memory(bundle: Path, texts: Sequence[Text], *, clients: int = 64, **loading: Any) -> dict[str, Any]:
    """The server's resident memory, mapped weights included, when ready and at its highest under load. Linux only."""
    if sys.platform != "linux":
        raise UsageError("a server's peak memory can be read only on Linux")
    with _server(bundle, loading) as server:
        ready = resident_mb(server, "VmRSS")
        _require_success(crowd(server.port, _messages(bundle, texts), clients)[0])
        return {"clients": clients, "texts": len(texts), "ready_mb": ready, "peak_mb": resident_mb(server, "VmHWM")}


def cold_start(bundle: Path, text: Text, *, rounds: int = 3, **loading: Any) -> dict[str, Any]:
    """From starting `tachygraph serve` to its first answer. The very first start may also run the bundle's probes."""
    (message,), times = _messages(bundle, [text]), []
    for _ in range(1 + rounds):
        began = time.perf_counter()
        with _server(bundle, loading) as server, closing(Client(server.port)) as client:
            _require_success([client.ask(message)])
            times.append(time.perf_counter() - began)
    return {"first_start_seconds": times[0], "seconds": median(times[1:])}


def install_size(project: Path) -> dict[str, Any]:
    """A checkout or wheel with the extra `serve`, installed into an empty folder with no `.pyc` files. Needs pip."""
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
    """`field` is VmRSS for now, or VmHWM for the peak."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{server.process.pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / _MB


def same_answer(row: dict[str, Any], result: Result, rounding: float) -> bool:
    """Whether a row from the server is the library's result."""
    if isinstance(result, Embeddings):
        sent = row["vectors"]
        vectors = np.frombuffer(base64.b64decode(sent), "<f4") if isinstance(sent, str) else np.ravel(sent)
        if vectors.size != result.vectors.size or not np.allclose(vectors, result.vectors.ravel(), 0, rounding):
            return False
    return _close({key: row[key] for key in row.keys() - {"id", "rows", "vectors"}}, result.row(), rounding)


def _close(ours: Any, theirs: Any, rounding: float) -> bool:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(_close(ours[key], theirs[key], rounding) for key in theirs)
    if isinstance(theirs, list) and isinstance(ours, list):
        return len(ours) == len(theirs) and all(_close(*pair, rounding) for pair in zip(ours, theirs, strict=True))
    if isinstance(theirs, float) and isinstance(ours, float):
        return math.isclose(ours, theirs, rel_tol=rounding / 100, abs_tol=rounding)
    return bool(ours == theirs)


def _differing(answers: Sequence[Answer], expected: Sequence[Result], precision: str) -> int:
    _require_success(answers)
    pairs = zip(answers, expected, strict=True)
    return sum(not same_answer(json.loads(answer.body), result, _ROUNDING[precision]) for answer, result in pairs)


def _require_success(answers: Sequence[Answer]) -> None:
    for answer in answers:
        if answer.status != 200:
            raise TachygraphError(f"the server answered {answer.status}: {answer.body.decode()}")


def _messages(bundle: Path, texts: Sequence[Text]) -> list[bytes]:
    if not texts:
        raise UsageError("there are no texts to send")
    task = Bundle.open(bundle).manifest.task
    form = "base64" if task == "embed" else "json"
    return [request(f"/v1/{task}", {"text": text, "format": form}) for text in texts]


def _server(bundle: Path, loading: dict[str, Any]) -> AbstractContextManager[Server]:
    return running(bundle, *(f"--{name.replace('_', '-')}={value}" for name, value in loading.items() if value))


def _in_model_ms(answer: Answer) -> float:
    return sum(map(float, re.findall(rb"(?:tokenizing|inference);dur=([0-9.]+)", answer.head)))


def _settle() -> None:
    """A runtime's threads spin for a while after their last work, and would slow the other side."""
    time.sleep(0.1)
