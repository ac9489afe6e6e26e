"""A run on Ray Data. This machine reads and writes the files, so the others need no access to them.

One task here streams chunks of documents to a pool of actors, each with one model, and their output comes back in
order. If an actor is lost, the stream starts again after the last chunk that came back, on the machines still alive.
"""

import logging
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.exceptions import RayError

from tachygraph.bundle import MANIFEST, Bundle
from tachygraph.corpus import engine
from tachygraph.corpus.cluster import PoolSize
from tachygraph.corpus.journal import bundle_identity
from tachygraph.corpus.reader import Checked, Cursor, Reader, after
from tachygraph.corpus.workers import Workers, batches
from tachygraph.errors import TachygraphError
from tachygraph.formats.read.base import Failure, ReadOptions
from tachygraph.formats.read.inputs import Input
from tachygraph.loading import load
from tachygraph.model import Model
from tachygraph_kernels import machine

log = logging.getLogger("tachygraph")

ATTEMPTS = 5
"""In a row without a finished chunk, before the run gives up."""
_PAUSE_SECONDS = 2
# Characters in a chunk, for a CPU and for a GPU: a few seconds of work at most, and some tens of MB of results.
_CHUNKS = {"embed": (4_000, 32_000), "restore": (2_000, 100_000)}
_USUAL_CHUNKS = 32_000, 2_000_000


class Distributed:
    def __init__(self, reader: Reader, load_options: Mapping[str, Any], pool: Callable[[], PoolSize]) -> None:
        self._reader, self._load_options, self._pool = reader, load_options, pool
        self._files: dict[str, Any] = {}
        self._expected: float | None = None

    def expected(self) -> float | None:
        return self._expected

    def run(self, plan: engine.Plan, position: Cursor) -> Generator[engine.Piece, None, None]:
        """The pieces of every document after `position`."""
        attempts = 0
        while True:
            try:
                for first, expected, pieces in self._chunks(plan, position):
                    if first != (done := position.documents):
                        raise TachygraphError(f"Ray returned document {first + 1:,} in place of {done + 1:,}")
                    position = Cursor(done + len(pieces), pieces[-1].checksum)
                    attempts, self._expected = 0, expected
                    yield from pieces
                return
            except (RayError, ray.data.exceptions.SystemException) as error:
                attempts, done = attempts + 1, position.documents
                cause = str(error).strip().splitlines()[:1] or [type(error).__name__]
                if attempts == ATTEMPTS:
                    raise TachygraphError(f"Ray failed {attempts} times after document {done:,}: {error}") from error
                log.warning("a Ray worker failed; going on after document %d (%s)", done, cause[0])
                time.sleep(_PAUSE_SECONDS * attempts)  # Ray takes a moment to notice that a machine is gone

    def _chunks(self, plan: engine.Plan, position: Cursor) -> Iterator[tuple[int, float | None, list[engine.Piece]]]:
        pool, reader, bundle = self._pool(), self._reader, plan.writer.bundle
        here = ray.get_runtime_context().get_node_id()
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.target_max_block_size = 1  # each chunk is a block, and so a task of its own
        context.enable_progress_bars = context.print_on_execution_start = False
        if not self._files and sum(node["Alive"] for node in ray.nodes()) > 1:
            names = (MANIFEST, *bundle.manifest.files)
            self._files = {name: ray.put((bundle.path / name).read_bytes()) for name in names}

        inputs = [replace(each, path=each.path and os.path.abspath(each.path)) for each in reader.inputs]  # noqa: PTH100
        size = _CHUNKS.get(reader.options.task, _USUAL_CHUNKS)[pool.gpu]
        load_options = {**self._load_options, "threads": pool.threads, "device": "cuda" if pool.gpu else "cpu"}
        dataset = (
            ray.data.from_items([0])
            .map_batches(
                _read,
                fn_args=(inputs, reader.options, reader.workers.count, position, size),
                num_cpus=0,
                label_selector={"ray.io/node-id": here},
                max_retries=0,
            )
            .map_batches(
                Actor,
                fn_constructor_args=(here, self._files, load_options, plan),
                batch_size=1,
                batch_format="pyarrow",
                # On a GPU, a second chunk keeps the device busy while the first is written.
                compute=ray.data.ActorPoolStrategy(
                    min_size=1, max_size=pool.actors, initial_size=pool.actors, enable_true_multi_threading=pool.gpu
                ),
                max_concurrency=2 if pool.gpu else 1,
                num_cpus=0 if pool.gpu else pool.threads,
                num_gpus=int(pool.gpu),
                # A task would wait for ever for an actor that has no machine to restart on.
                max_restarts=0,
            )
        )
        for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for chunk in _unpack(batch):
                if isinstance(chunk, TachygraphError):
                    raise chunk
                yield chunk


def _pack(chunk: object) -> pa.Table:
    return pa.table({"chunk": pa.array([pickle.dumps(chunk, pickle.HIGHEST_PROTOCOL)], pa.large_binary())})


def _unpack(batch: pa.Table) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in batch["chunk"])


def _read(
    _: object, inputs: Sequence[Input], options: ReadOptions, processes: int, position: Cursor, size: int
) -> Iterator[pa.Table]:
    with closing(Workers(processes)) as workers:
        reader, done = Reader(inputs, options, workers), position.documents
        try:
            for items in batches(after(iter(reader), position), _characters, size):
                yield _pack((done, reader.expected(), items))
                done += len(items)
        except TachygraphError as error:
            yield _pack(error)


def _characters(checked: Checked) -> int:
    item, _ = checked
    return 32 + (0 if isinstance(item, Failure) else len(item.whole))


class Actor:
    """Our own errors are sent back as chunks: running again would not cure them."""

    def __init__(self, node: str, files: Mapping[str, Any], load_options: Mapping[str, Any], plan: engine.Plan) -> None:
        self._plan, bundle = plan, plan.writer.bundle
        self._model: Model | TachygraphError
        try:
            elsewhere = files and ray.get_runtime_context().get_node_id() != node
            self._model = load(_local_copy(bundle, files) if elsewhere else bundle.path, **load_options)
        except TachygraphError as error:
            self._model = error

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for chunk in _unpack(batch):
            try:
                if isinstance(self._model, TachygraphError):
                    chunk = self._model
                elif not isinstance(chunk, TachygraphError):
                    first, expected, items = chunk
                    chunk = first, expected, list(engine.run(self._model, items, self._plan))
            except TachygraphError as error:
                chunk = error
            yield _pack(chunk)


def _local_copy(bundle: Bundle, files: Mapping[str, Any]) -> Path:
    """The bundle in this machine's cache, fetched once."""
    from filelock import FileLock

    name = bundle.path.name
    path = machine.cache_folder() / "ray" / bundle_identity(bundle) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".lock"):
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                for each, reference in files.items():
                    file = Path(scratch, name, each)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(ray.get(reference))
                shutil.move(Path(scratch, name), path)
    return path
