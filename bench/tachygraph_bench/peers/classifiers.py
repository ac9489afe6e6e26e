"""The peers of the token classifiers: torch, Optimum, ONNX Runtime's int8, OpenVINO and the authors' own loops."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tachygraph.tasks.tagging import Span
from tachygraph_bench.caching import build_once
from tachygraph_bench.peers import runtimes
from tachygraph_bench.peers.batches import DTYPES
from tachygraph_bench.peers.tuned import Logits, TunedPipeline
from tachygraph_bench.plugin import LoadedPeer, PrepareForward, Setup
from tachygraph_bench.references.classifier import Classifier
from tachygraph_bench.references.entities import EntitiesReference, TaggedToken, Token, merge, open_spans
from tachygraph_bench.references.sections import SectionsReference, find_words
from tachygraph_kernels.rows import MASK, Array, Outputs, Rows

_AUTHORS_BATCH = 64
_OPTIMISED = "model_optimized.onnx"


def original(setup: Setup, precision: str = "fp32") -> Any:
    """Load the task's reference implementation, with its torch model cast to `precision`."""
    kind = EntitiesReference if setup.task == "entities" else SectionsReference
    reference = kind(setup.sources[0], device=setup.device, trust_remote_code=setup.trust_remote_code)
    reference.model.to(DTYPES[precision])
    return reference


def network(setup: Setup, logits: Logits) -> PrepareForward:
    """Adapt a function of padded ids to the interface for timing a network alone."""

    def prepare(rows: Rows, _: tuple[str, ...]) -> Callable[[], Outputs]:
        feed = setup.manifest.signature.pad(rows)
        ids, mask = feed["input_ids"], feed[MASK]
        own = slice(None) if mask.all() else np.flatnonzero(mask)
        return lambda: {"logits": logits(ids, mask).flatten(0, 1).float().cpu().numpy()[own]}

    return prepare


def torch_logits(classifier: Classifier) -> Logits:
    def logits(ids: Array, mask: Array) -> torch.Tensor:
        # Without a mask, transformers uses its fastest attention, and skips a device sync to inspect the mask.
        feed = {"input_ids": ids} if mask[:, -1].all() else {"input_ids": ids, MASK: mask}
        with torch.inference_mode():
            sent = {name: torch.from_numpy(v).to(classifier.device, non_blocking=True) for name, v in feed.items()}
            return classifier.model(**sent).logits

    return logits


def tuned_torch(setup: Setup, precision: str | None = None) -> LoadedPeer:
    classifier = original(setup, precision or setup.precision)
    logits = torch_logits(classifier)
    return LoadedPeer(TunedPipeline(setup, classifier, logits, 1), network(setup, logits))


def _export(setup: Setup, folder: Path) -> None:
    """Write Optimum's export to `folder`, and the same with ONNX Runtime's fusions where it has them."""
    from optimum.onnxruntime import AutoOptimizationConfig, ORTModelForTokenClassification, ORTOptimizer

    model = ORTModelForTokenClassification.from_pretrained(
        setup.sources[0], export=True, trust_remote_code=setup.trust_remote_code
    )
    model.save_pretrained(folder)
    try:
        ORTOptimizer.from_pretrained(model).optimize(AutoOptimizationConfig.O2(), folder)
    except NotImplementedError:
        (folder / _OPTIMISED).symlink_to(runtimes.GRAPH)


def on_runtime(setup: Setup, runtime: str, file: str = runtimes.GRAPH, **options: Any) -> LoadedPeer:
    graph, classifier = build_once(setup.cache / "optimum", partial(_export, setup)) / file, original(setup)
    del classifier.model
    torch.set_num_threads(1)  # torch's idle threads would spin on the cores that the other runtime needs.
    session = runtimes.RUNTIMES[runtime](graph, setup, **options)

    def logits(ids: Array, mask: Array) -> torch.Tensor:
        feed = {name: {"input_ids": ids, MASK: mask}.get(name, np.zeros_like(ids)) for name in session.inputs}
        return torch.from_numpy(session.run(feed)["logits"])

    pipeline = TunedPipeline(setup, classifier, logits, session.streams)
    return LoadedPeer(pipeline, network(setup, logits), session.details)


optimum = partial(on_runtime, runtime="onnxruntime", file=_OPTIMISED)


def card(setup: Setup) -> LoadedPeer:
    """Load the model card's code, which runs one window at a time in FP32. Windows are added for long texts."""
    reference = original(setup)
    alone = network(setup, torch_logits(reference))
    if setup.task == "entities":
        return LoadedPeer(lambda texts: _entities(reference, texts, 1), alone)
    return LoadedPeer(lambda texts: (_sections(reference, text) for text in texts), alone)


def corpus_loop(setup: Setup) -> LoadedPeer:
    """Load the loop of Grammateus's corpus run, which pads batches of 64 windows in the corpus's order."""
    reference = original(setup, setup.precision)
    alone = network(setup, torch_logits(reference))
    return LoadedPeer(lambda texts: _entities(reference, texts, _AUTHORS_BATCH), alone)


def _entities(reference: EntitiesReference, texts: Sequence[str], batch: int) -> Iterator[tuple[Span, ...]]:
    windows = [(index, window) for index, text in enumerate(texts) for window in reference.windows(text)]
    found: list[list[Span]] = [[] for _ in texts]
    for first in range(0, len(windows), batch):
        owners, tokens = zip(*windows[first : first + batch], strict=True)
        for owner, tagged in zip(owners, _tag(reference, tokens), strict=True):
            found[owner] += open_spans(texts[owner], tagged)
    return map(merge, found)


def _tag(reference: EntitiesReference, windows: Sequence[list[Token]]) -> Iterator[list[TaggedToken]]:
    rows = [[*reference.prefix, *(token.id for token in window), *reference.suffix] for window in windows]
    longest, names = max(map(len, rows)), reference.labels
    ids = torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=reference.device)
    mask = torch.tensor([[1] * len(row) + [0] * (longest - len(row)) for row in rows], device=reference.device)
    best = reference.model(input_ids=ids, attention_mask=mask).logits[:, len(reference.prefix) :].softmax(-1).max(-1)
    for window, labels, scores in zip(windows, best.indices.tolist(), best.values.tolist(), strict=True):
        own = zip(window, labels, scores, strict=False)
        yield [TaggedToken(t.start, t.end, names[label], score) for t, label, score in own if t.end > t.start]


def _sections(reference: SectionsReference, given: str) -> tuple[Span, ...]:
    text, words = find_words(given)
    logits = reference.word_logits([text[start:end] for start, end in words])
    return reference.decode(text, words, reference.votes(logits))
