"""The peers of `linebreaks`. All except the authors' loop run inside tachygraph's own text handling."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from tachygraph.backends.base import Limits
from tachygraph.bundle import Bundle
from tachygraph.tasks.linebreaks import LinebreaksOptions
from tachygraph.tasks.linebreaks.results import Linebreaks
from tachygraph.tasks.linebreaks.task import LOGITS, LinebreaksTask
from tachygraph_bench.caching import build_once
from tachygraph_bench.peers import runtimes
from tachygraph_bench.peers.batches import DTYPES, batches, map_concurrently
from tachygraph_bench.plugin import LoadedPeer, Setup
from tachygraph_bench.references.linebreaks import LinebreaksReference
from tachygraph_export.linebreaks import original
from tachygraph_export.tracing import trace
from tachygraph_kernels.rows import BATCH, Array, Outputs, Rows

Feed = dict[str, torch.Tensor]


def authors(setup: Setup) -> LoadedPeer:
    reference = LinebreaksReference(setup.sources[0], device=setup.device)
    alone = _loaded_peer(setup, _torch_logits(setup, reference.model)).network
    return LoadedPeer(lambda texts: map(reference, texts), alone)


def _loaded_peer(
    setup: Setup, logits: Callable[[Feed], torch.Tensor], *, trimmed: bool = False, streams: int = 1
) -> LoadedPeer:
    """Wrap a network in the task. It pads to 128 unless `trimmed`, as other padding changes the stock answers."""
    bundle = Bundle.open(setup.bundle)
    task, signature = LinebreaksTask(bundle, Limits(tokens=1, rows=1)), bundle.manifest.signature

    def forward(rows: Rows, names: tuple[str, ...]) -> Outputs:
        def run(indices: Array) -> torch.Tensor:
            batch, _ = signature.take(rows, indices)
            return logits(original.pad(batch, int(batch.lengths.max()) if trimmed else original.PADDED))

        order = batches(rows.lengths if trimmed else np.full(len(rows), original.PADDED), setup, streams)
        found: Array = torch.cat(list(map_concurrently(run, order, streams))).float().cpu().numpy()
        return dict.fromkeys(names, found[np.concatenate(order).argsort()])

    def run(texts: Sequence[Any]) -> Iterable[Linebreaks]:
        return task.run(texts, forward, LinebreaksOptions())

    return LoadedPeer(run, lambda rows, names: lambda: forward(rows, names))


def stock(setup: Setup) -> original.BoundaryClassifier:
    """Load transformers' CANINE, patched so that it runs in FP16 and exports to ONNX."""
    model = LinebreaksReference(setup.sources[0], device=setup.device).model

    def key_mask(_: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Build the mask for a block of local attention. transformers 4 builds it in FP32, which fails in FP16."""
        dtype = model.classifier.weight.dtype
        return (1 - mask[:, None, None].to(dtype)) * torch.finfo(dtype).min

    model.canine._create_3d_attention_mask_from_input_mask = key_mask
    model.canine._repeat_molecules = _repeat_molecules
    return model


def _repeat_molecules(molecules: torch.Tensor, char_seq_length: int) -> torch.Tensor:
    """Repeat each molecule for its four characters. The stock `repeat_interleave` traces to an unusable graph."""
    shifted = torch.cat([molecules[:, 1:], molecules[:, -1:]], 1)
    return shifted[:, :, None].expand(-1, -1, 4, -1).flatten(1, 2)


def _torch_logits(setup: Setup, model: original.BoundaryClassifier) -> Callable[[Feed], torch.Tensor]:
    def logits(feed: Feed) -> torch.Tensor:
        with torch.inference_mode():
            return model(**{name: each.to(setup.device, non_blocking=True) for name, each in feed.items()})

    return logits


def tuned_torch(setup: Setup, precision: str | None = None, *, trimmed: bool = False) -> LoadedPeer:
    model = stock(setup).to(DTYPES[precision or setup.precision])
    return _loaded_peer(setup, _torch_logits(setup, model), trimmed=trimmed)


def _export(setup: Setup, folder: Path) -> None:
    example = {name: torch.ones(2, original.PADDED, dtype=torch.int64) for name in original.INPUTS}
    onnx.save(trace(stock(setup), example, [LOGITS], {name: {0: BATCH} for name in example}), folder / runtimes.GRAPH)


def on_runtime(setup: Setup, runtime: str, **options: Any) -> LoadedPeer:
    graph = build_once(setup.cache / "onnx", partial(_export, setup)) / runtimes.GRAPH
    session = runtimes.RUNTIMES[runtime](graph, setup, **options)
    torch.set_num_threads(1)  # torch's idle threads would spin on the cores that the other runtime needs.

    def logits(feed: Feed) -> torch.Tensor:
        return torch.from_numpy(session.run({name: each.numpy() for name, each in feed.items()})[LOGITS])

    return _loaded_peer(setup, logits, streams=session.streams)._replace(details=session.details)
