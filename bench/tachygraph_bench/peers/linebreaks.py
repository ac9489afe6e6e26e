"""The networks that `linebreaks` is timed against. All but the authors' loop get our own code around them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tachygraph.backends.base import Limits
from tachygraph.backends.onnxruntime import cpu_session
from tachygraph.bundle import Bundle
from tachygraph.options import LinebreaksOptions
from tachygraph.results import Linebreaks
from tachygraph.tasks.linebreaks import LinebreaksTask
from tachygraph_bench.caching import once
from tachygraph_bench.peers.batches import batches
from tachygraph_bench.plugin import Setup, System
from tachygraph_bench.references.linebreaks import LinebreaksReference
from tachygraph_export.linebreaks import original
from tachygraph_kernels.rows import BATCH, Array, Outputs, Rows

Feed = dict[str, torch.Tensor]


def authors(setup: Setup) -> System:
    reference = LinebreaksReference(setup.sources[0], device=setup.device)
    return System(lambda texts: map(reference, texts))


def _system(setup: Setup, logits: Callable[[Feed], torch.Tensor], *, trimmed: bool) -> System:
    """Padding to the longest row would change the stock model's answers, so it pads to 128 unless `trimmed`."""
    bundle = Bundle.open(setup.bundle)
    task, signature = LinebreaksTask(bundle, Limits(tokens=1, rows=1)), bundle.manifest.signature

    def forward(rows: Rows, names: tuple[str, ...]) -> Outputs:
        parts, order = [], []
        for which in batches(rows.lengths if trimmed else np.full(len(rows), original.PADDED), setup):
            batch, _ = signature.take(rows, which)
            longest = int(batch.lengths.max()) if trimmed else original.PADDED
            parts.append(logits(original.pad(batch, longest)))
            order.append(which)
        found: Array = torch.cat(parts).float().cpu().numpy()
        return dict.fromkeys(names, found[np.concatenate(order).argsort()])

    def run(texts: Sequence[Any]) -> Iterable[Linebreaks]:
        return task.run(texts, forward, LinebreaksOptions())

    return System(run, lambda rows, names: lambda: forward(rows, names))


def stock(setup: Setup) -> original.BoundaryClassifier:
    model = LinebreaksReference(setup.sources[0], device=setup.device).model

    def key_mask(_: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """For one block of local attention. In transformers 4 the stock mask is FP32, and an FP16 model fails."""
        dtype = model.classifier.weight.dtype
        return (1 - mask[:, None, None].to(dtype)) * torch.finfo(dtype).min

    model.canine._create_3d_attention_mask_from_input_mask = key_mask
    model.canine._repeat_molecules = _repeat_molecules
    return model


def _repeat_molecules(molecules: torch.Tensor, char_seq_length: int) -> torch.Tensor:
    """For a multiple of four characters. The stock `repeat_interleave` traces to a graph that can't be run."""
    shifted = torch.cat([molecules[:, 1:], molecules[:, -1:]], 1)
    return shifted[:, :, None].expand(-1, -1, 4, -1).flatten(1, 2)


def tuned_torch(setup: Setup, *, trimmed: bool = False) -> System:
    model = stock(setup).half() if setup.gpu else stock(setup)

    def logits(feed: Feed) -> torch.Tensor:
        with torch.inference_mode():
            return model(**{name: each.to(setup.device, non_blocking=True) for name, each in feed.items()})

    return _system(setup, logits, trimmed=trimmed)


def trimmed_torch(setup: Setup) -> System:
    return tuned_torch(setup, trimmed=True)


def _exported(setup: Setup) -> Path:
    with once(setup.cache / "stock") as new:
        if new:
            example = torch.ones(2, original.PADDED, dtype=torch.int64)
            torch.onnx.export(
                stock(setup),
                (example, example.clone()),
                new / "model.onnx",
                input_names=list(original.INPUTS),
                dynamic_axes={name: {0: BATCH} for name in original.INPUTS},
                opset_version=20,
                dynamo=False,
            )
    return setup.cache / "stock" / "model.onnx"


def onnxruntime(setup: Setup) -> System:
    session = cpu_session(_exported(setup), setup.threads)

    def logits(feed: Feed) -> torch.Tensor:
        return torch.from_numpy(session.run(None, {name: each.numpy() for name, each in feed.items()})[0])

    return _system(setup, logits, trimmed=False)
