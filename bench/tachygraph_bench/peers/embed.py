"""The peers of `embed`. Each splits words as tachygraph does, and returns float32 vectors in host memory."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from tachygraph.backends.base import Limits
from tachygraph.bundle import Bundle
from tachygraph.task import Forward
from tachygraph.tasks.embed import Embeddings, EmbedOptions
from tachygraph.tasks.embed.chunks import READS
from tachygraph.tasks.embed.task import EmbedTask
from tachygraph_bench.caching import build_once
from tachygraph_bench.corpus import characters
from tachygraph_bench.peers import runtimes
from tachygraph_bench.peers.batches import DTYPES, map_concurrently
from tachygraph_bench.plugin import LoadedPeer, Setup
from tachygraph_bench.references.embed import EmbedReference, files, words_of
from tachygraph_export.embed.original import LanguageModel
from tachygraph_export.tracing import trace
from tachygraph_kernels.rows import Array, Outputs, Rows, offsets_of, runs

GROUP = 1 << 19
"""The number of characters whose texts are sorted together. At full size, their vectors take 1.8 GB."""
SHAPES = {"cpu": (128, 8), "cuda": (1024, 140)}
"""For each device, the largest batch size, and the fixed cost of one LSTM step, expressed in rows."""


def _batches(lengths: Array, setup: Setup) -> Iterator[Array]:
    """Yield the row indices of each batch, longest first, cutting where padding would cost more than a new batch."""
    most, fixed = SHAPES[setup.device_type]
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = lengths[order[0]]
        padding = (longest - lengths[order[: max(1, min(most, 256 * most // longest))]]).cumsum()
        count = np.count_nonzero(padding <= fixed * longest)
        yield order[:count]
        order = order[count:]


def _groups(texts: Sequence[Any]) -> Iterator[Sequence[Any]]:
    cuts = np.flatnonzero(np.diff(np.cumsum([characters(text) for text in texts]) // GROUP)) + 1
    for first, last in zip([0, *cuts], [*cuts, len(texts)], strict=True):
        yield texts[first:last]


def _flair(setup: Setup) -> Callable[[list[list[str]]], list[Array]]:
    import flair
    from flair.data import Sentence
    from flair.embeddings import FlairEmbeddings, StackedEmbeddings

    flair.device = torch.device(setup.device)
    stack = StackedEmbeddings([FlairEmbeddings(str(file)) for file in files(setup.sources)])

    def embed(batch: list[list[str]]) -> list[Array]:
        sentences = [Sentence(words) for words in batch]
        if filled := [sentence for sentence in sentences if len(sentence)]:
            stack.embed(filled)
        names, none = stack.get_names(), torch.empty(0, stack.embedding_length)
        stacked = ([token.get_embedding(names) for token in sentence] for sentence in sentences)
        return [(torch.stack(vectors) if vectors else none).cpu().numpy() for vectors in stacked]

    return embed


def authors(setup: Setup) -> LoadedPeer:
    """Load the model card's code, which runs flair on one sentence at a time."""
    embed = _flair(setup)
    return LoadedPeer(lambda texts: (embed([words_of(text)])[0] for text in texts))


def sorted_flair(setup: Setup) -> LoadedPeer:
    embed = _flair(setup)

    def run(texts: Sequence[Any]) -> Iterator[Array]:
        for group in _groups(texts):
            words, found = [words_of(text) for text in group], dict[int, Array]()
            for indices in _batches(np.array([characters(each) + 1 for each in words]), setup):
                found.update(zip(indices.tolist(), embed([words[index] for index in indices]), strict=True))
            yield from (found[index] for index in range(len(group)))

    return LoadedPeer(run)


def _pad(rows: Rows, setup: Setup) -> Iterator[list[Any]]:
    """Yield each batch's padded ids and, for each word vector, its time step, its row and its index in the result."""
    starts, reads = offsets_of(rows.lengths), rows.counts[READS]
    firsts = offsets_of(reads)
    for indices in _batches(rows.lengths, setup):
        steps = np.minimum(np.arange(rows.lengths[indices[0]])[:, None], rows.lengths[indices] - 1)
        places, row = runs(firsts[indices], reads[indices]), np.arange(len(indices)).repeat(reads[indices])
        yield [rows.inputs["input_ids"][starts[indices] + steps], rows.inputs["positions"][places], row, places]


class _TorchLstm:
    """Runs torch's LSTM (cuDNN's on a GPU) on sorted batches, with a CUDA stream for each thread."""

    def __init__(self, setup: Setup, precision: str) -> None:
        self._setup, self._local = setup, threading.local()
        models = EmbedReference(setup.sources, device=setup.device).models
        self._models = [model.to(DTYPES[precision]) for model in models]
        self._columns = offsets_of(np.array([model.width for model in models]))

    def forward(self, rows: Rows, _: tuple[str, ...]) -> Outputs:
        gpu, device = self._setup.gpu, self._setup.device
        if gpu and not hasattr(self._local, "stream"):
            self._local.stream = torch.cuda.Stream(device)
        with torch.inference_mode(), torch.cuda.stream(self._local.stream) if gpu else nullcontext():
            vectors = torch.empty(rows.size(READS), self._columns[-1], device=device)
            padded = list(_pad(rows, self._setup))
            sent = [[torch.from_numpy(each).to(device, non_blocking=True) for each in batch] for batch in padded]
            for ids, positions, row, places in sent:
                for column, model in enumerate(self._models):
                    states = model(ids[:, :, column])[0][positions[:, column], row]
                    vectors[places, self._columns[column] : self._columns[column + 1]] = states.float()
            if gpu:
                vectors = torch.empty(vectors.shape, pin_memory=True).copy_(vectors, non_blocking=True)
                self._local.stream.synchronize()
        return {"vectors": vectors.numpy()}


def tuned_torch(setup: Setup, precision: str | None = None) -> LoadedPeer:
    return _loaded_peer(setup, _TorchLstm(setup, precision or setup.precision).forward)


class _PickedStates(torch.nn.Module):
    """One direction's LSTM, which returns only the picked hidden states so that the others are never copied out."""

    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, picks: torch.Tensor) -> torch.Tensor:
        return self.model(ids)[0].flatten(0, 1).index_select(0, picks)


def _export(setup: Setup, folder: Path) -> None:
    """Write a graph for each direction, with ONNX's LSTM operator."""
    example = {"ids": torch.zeros(3, 1, dtype=torch.int64), "picks": torch.arange(2)}
    axes = {"ids": {0: "length", 1: "batch"}, "picks": {0: READS}}
    for column, model in enumerate(EmbedReference(setup.sources).models):
        onnx.save(trace(_PickedStates(model), example, ["vectors"], axes), folder / f"{column}.onnx")


def on_runtime(setup: Setup, runtime: str, **options: bool) -> LoadedPeer:
    """Load the LSTMs on OpenVINO. With a stream for each core, directions and batches run concurrently."""
    graphs = sorted(build_once(setup.cache / "onnx", partial(_export, setup)).iterdir())
    sessions = [runtimes.RUNTIMES[runtime](graph, setup, pinned=False, **options) for graph in graphs]
    columns = offsets_of(np.array([each["width"] for each in setup.manifest.settings["directions"]]))

    def forward(rows: Rows, _: tuple[str, ...]) -> Outputs:
        vectors = np.empty((rows.size(READS), columns[-1]), np.float32)

        def read(job: tuple[list[Array], int]) -> None:
            (ids, positions, row, places), column = job
            feed = {"ids": ids[:, :, column].astype(np.int64), "picks": positions[:, column] * ids.shape[1] + row}
            vectors[places, columns[column] : columns[column + 1]] = sessions[column].run(feed)["vectors"]

        deque(map_concurrently(read, product(_pad(rows, setup), range(len(sessions))), sessions[0].streams), 0)
        return {"vectors": vectors}

    return _loaded_peer(setup, forward)._replace(details=sessions[0].details)


def _loaded_peer(setup: Setup, forward: Forward) -> LoadedPeer:
    """Wrap a network in tachygraph's text handling. A GPU gets two groups at once, so that copies overlap compute."""
    task = EmbedTask(Bundle.open(setup.bundle), Limits(tokens=1 << 40, rows=1 << 40, packed=True, whole_sentences=True))
    pool = ThreadPoolExecutor(1 + setup.gpu)

    def run(texts: Sequence[Any]) -> Iterator[Embeddings]:
        if len(texts) == 1:
            yield from task.run(texts, forward, EmbedOptions())
            return
        pending: deque[Future[list[Embeddings]]] = deque()
        for group in _groups(texts):
            pending.append(pool.submit(task.run, group, forward, EmbedOptions()))
            if len(pending) > 1:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()

    return LoadedPeer(run, lambda rows, names: lambda: forward(rows, names))
