"""The peers of the token classifiers: torch, Optimum, ONNX Runtime's int8 and OpenVINO."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tachygraph_bench.caching import build_once
from tachygraph_bench.peers import runtimes
from tachygraph_bench.peers.dtypes import DTYPES
from tachygraph_bench.peers.tuned import Logits, TunedPipeline
from tachygraph_bench.plugin import LoadedPeer, PrepareForward, Setup
from tachygraph_bench.references.classifier import Classifier
from tachygraph_bench.references.entities import EntitiesReference
from tachygraph_bench.references.sections import SectionsReference
from tachygraph_kernels.rows import MASK, Array, Outputs, Rows


def original(setup: Setup, precision: str = "fp32") -> Any:
    """Load the task's reference implementation, with its torch model cast to `precision`."""
    kind = EntitiesReference if setup.task == "entities" else SectionsReference
    reference = kind(setup.sources[0], device=setup.device, trust_remote_code=setup.trust_remote_code)
    reference.model.to(DTYPES[precision])
    return reference


def padded(rows: Rows) -> tuple[Array, Array]:
    """Return the rows' ids, padded with zeros, and their mask."""
    filled = np.arange(rows.lengths.max()) < rows.lengths[:, None]
    ids = np.zeros(filled.shape, np.int64)
    ids[filled] = rows.inputs["input_ids"]
    return ids, filled.astype(np.int64)


def network(logits: Logits) -> PrepareForward:
    """Adapt a function of padded ids to the interface for timing a network alone."""

    def prepare(rows: Rows, _: tuple[str, ...]) -> Callable[[], Outputs]:
        ids, mask = padded(rows)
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
    return LoadedPeer(TunedPipeline(setup, classifier, logits, 1), network(logits))


def _exported(setup: Setup) -> Path:
    """Return a folder with Optimum's export, and the same with ONNX Runtime's fusions where it has them."""
    folder = setup.cache / "optimum"
    with build_once(folder) as new:
        if new:
            from optimum.onnxruntime import AutoOptimizationConfig, ORTModelForTokenClassification, ORTOptimizer

            model = ORTModelForTokenClassification.from_pretrained(
                setup.sources[0], export=True, trust_remote_code=setup.trust_remote_code
            )
            model.save_pretrained(new)
            try:
                ORTOptimizer.from_pretrained(model).optimize(AutoOptimizationConfig.O2(), new)
            except NotImplementedError:
                (new / "model_optimized.onnx").symlink_to("model.onnx")
    return folder


def _loaded_peer(
    setup: Setup, runtime: Callable[[Path, Setup], runtimes.RuntimeSession], name: str = runtimes.GRAPH
) -> LoadedPeer:
    graph, classifier = _exported(setup) / name, original(setup)
    del classifier.model
    torch.set_num_threads(1)  # torch's idle threads would spin on the cores that the other runtime needs.
    session = runtime(graph, setup)

    def logits(ids: Array, mask: Array) -> torch.Tensor:
        feed = {name: {"input_ids": ids, MASK: mask}.get(name, np.zeros_like(ids)) for name in session.inputs}
        return torch.from_numpy(session.run(feed)["logits"])

    return LoadedPeer(TunedPipeline(setup, classifier, logits, session.streams), network(logits), session.details)


def optimum(setup: Setup) -> LoadedPeer:
    return _loaded_peer(setup, runtimes.onnxruntime, "model_optimized.onnx")


def stock_int8(setup: Setup) -> LoadedPeer:
    return _loaded_peer(setup, runtimes.stock_int8)


def openvino(setup: Setup, **options: Any) -> LoadedPeer:
    return _loaded_peer(setup, partial(runtimes.openvino, **options))
