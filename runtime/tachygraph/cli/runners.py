"""Where a command's model runs: in this process, or on Ray."""

import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from tachygraph.bundle import Bundle
from tachygraph.cli.request import Request
from tachygraph.corpus import engine
from tachygraph.corpus.reader import Cursor, Reader, after
from tachygraph.loading import load
from tachygraph.sources import find_bundle


class Runner(NamedTuple):
    bundle: Bundle
    precision: str
    run: Callable[[engine.Plan, Cursor], Generator[engine.Piece, None, None]]
    """The pieces of the documents after a position."""
    expected: Callable[[], float | None]
    """About how many documents there are."""
    stdout: IO[bytes]


def here(request: Request, reader: Reader, stack: ExitStack) -> Runner:
    items, task = reader.started(), reader.options.task
    model = stack.enter_context(
        load(request.model, task=task, trust_remote_code=request.trust_remote_code, **_load_options(request))
    )

    def run(plan: engine.Plan, position: Cursor) -> Generator[engine.Piece, None, None]:
        return engine.run(model, after(items, position), plan)

    return Runner(model.bundle, model.precision, run, reader.expected, sys.stdout.buffer)


def on_ray(request: Request, reader: Reader, stack: ExitStack) -> Runner:
    from tachygraph.corpus import cluster

    bundle = find_bundle(request.model, reader.options.task, trust_remote_code=request.trust_remote_code)
    if any(each.stream for each in reader.inputs):  # after the loss of a worker, the inputs are read again
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tachygraph-")))
        reader.inputs = [
            each.spooled(folder / str(index)) if each.stream else each for index, each in enumerate(reader.inputs)
        ]
    stdout = stack.enter_context(cluster.connected(request.ray or cluster.LOCAL))
    from tachygraph.corpus.distributed import Distributed

    cpu_only = "cpu" in (request.device, request.backend) or request.precision in ("int16", "int8")
    gpu = cluster.size_pool(request.device, request.threads, cpu_only=cpu_only).gpu
    # One run keeps to one kind of device, and so to one precision, whatever machines come and go.
    pool = partial(cluster.size_pool, "cuda" if gpu else "cpu", request.threads, cpu_only=not gpu)
    on_cpu = "fp32" if request.backend == "onnxruntime" else "int16"
    precision = request.precision.replace("auto", "fp16" if gpu else on_cpu)
    distributed = Distributed(reader, _load_options(request), pool)
    return Runner(bundle, precision, distributed.run, distributed.expected, stdout)


def _load_options(request: Request) -> dict[str, Any]:
    return {name: getattr(request, name) for name in ("device", "backend", "precision", "threads", "batch_tokens")}
