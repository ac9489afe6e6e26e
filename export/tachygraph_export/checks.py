"""Comparing an export with the torch model: its outputs, and the results that a user would get."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tachygraph import backends, probes
from tachygraph.backends.base import Backend, Limits
from tachygraph.backends.onnxruntime import OnnxRuntimeBackend
from tachygraph.batcher import Batcher, Job
from tachygraph.bundle import Bundle
from tachygraph.errors import BackendError
from tachygraph.parity import MAX_ERROR_FP32
from tachygraph.probes import Probe
from tachygraph.tasks import TASKS, task_class
from tachygraph.tasks.base import Forward, Text
from tachygraph_export.draft import Draft
from tachygraph_kernels.rows import Outputs, Rows

_STEADY = 6
"""A sensitivity. That of trained encoders is about 3 on most texts, and 10 to 30 on a few."""
_WORDINGS = 4


class _Group(NamedTuple):
    """Probe texts, with torch's decisions and outputs."""

    texts: Sequence[Text]
    decisions: list[Any]
    probes: list[Probe]


class Trial:
    """The bundle's task, run over any network."""

    def __init__(self, bundle: Bundle, options: Mapping[str, Any]) -> None:
        kind = task_class(bundle.manifest.task)
        self._task = kind(bundle, Limits(tokens=kind.batch_tokens["cpu"], rows=kind.batch_tokens["cpu"]))
        self._options = TASKS[bundle.manifest.task].options(**options)
        self._outputs = tuple(bundle.manifest.signature.outputs)

    def record(self, texts: Sequence[Text], network: Forward) -> tuple[list[Any], list[Probe]]:
        """What was decided for each text, and all that went into the network and came out."""
        recorded = []

        def forward(rows: Rows, _: tuple[str, ...]) -> Outputs:
            recorded.append(Probe(rows, network(rows, self._outputs)))
            return {name: values.copy() for name, values in recorded[-1].expected.items()}

        return [_decisions(result.row()) for result in self._task.run(texts, forward, self._options)], recorded


def _decisions(value: Any) -> Any:
    """A result without its scores, which follow from the outputs."""
    if isinstance(value, dict):
        return {key: _decisions(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_decisions(each) for each in value]
    return None if isinstance(value, float) else value


def _cpu_backend(bundle: Bundle, graph: str | None) -> Backend:
    ((_, settings),) = backends.candidates(
        task_class(bundle.manifest.task).batch_tokens, device="cpu", precision="fp32"
    )
    return OnnxRuntimeBackend(bundle, settings, graph=graph)


def _forward(bundle: Bundle, backend: Backend) -> Forward:
    batcher = Batcher(backend, bundle.manifest.signature)
    return lambda rows, outputs: batcher.run(rows, outputs, Job())


@contextmanager
def on_cpu(bundle: Bundle, *, graph: str | None = None) -> Iterator[Forward]:
    with closing(_cpu_backend(bundle, graph)) as backend:
        yield _forward(bundle, backend)


def _steady(draft: Draft, trial: Trial, texts: Sequence[Text]) -> _Group:
    """The texts, reworded if the original model is unsteady on them. The export has no part in that choice.

    A trained encoder can balance a token on the edge of becoming an attention sink. There torch's own rounding is a
    hundred times the usual, and a right export or backend would fail by chance.
    """
    tried = []
    for _ in range(_WORDINGS):
        group = _Group(texts, *trial.record(texts, draft.reference))
        if not draft.sensitivity or (worst := max(map(draft.sensitivity, group.probes), default=0)) <= _STEADY:
            return group
        tried.append((worst, group))
        texts = [f"{rest} {first}".strip() for first, _, rest in (str(text).partition(" ") for text in texts)]
    return min(tried, key=itemgetter(0))[1]


def against_torch(draft: Draft, bundle: Bundle, trial: Trial) -> tuple[list[Probe], dict[str, Any]]:
    """The probes, and the manifest's entry for FP32. Raises BackendError unless the graph equals torch."""
    groups = [_steady(draft, trial, texts) for texts in draft.probes]
    recorded = [probe for group in groups for probe in group.probes]
    with closing(_cpu_backend(bundle, None)) as backend:
        # Rows of unlike lengths share a batch, as on a GPU, so that a mask that does nothing is found.
        backend.limits = replace(backend.limits, overhead=backend.limits.tokens // 4)
        parity = probes.check(bundle, backend, "fp32", recorded)
        ours = [trial.record(group.texts, _forward(bundle, backend))[0] for group in groups]

    results = changed = 0
    for group, decisions in zip(groups, ours, strict=True):
        for text, wanted, actual in zip(group.texts, group.decisions, decisions, strict=True):
            results, changed = results + 1, changed + (wanted != actual)
            if wanted != actual and not _near_tie(draft, trial, text, wanted):
                raise BackendError(f"the result for {str(text)[:60]!r} is not torch's")
    return recorded, asdict(parity) | {"results": results, "results_changed": changed}


def _near_tie(draft: Draft, trial: Trial, text: Text, result: Any) -> bool:
    """Whether torch's own result changes when its outputs move by the error allowed, one way or the other."""
    for sign in (1, -1):
        noise = np.random.default_rng(0)

        def shaken(rows: Rows, outputs: tuple[str, ...], sign: int = sign, noise: Any = noise) -> Outputs:
            return {
                name: (values + sign * MAX_ERROR_FP32 * noise.uniform(-1, 1, values.shape)).astype(values.dtype)
                for name, values in draft.reference(rows, outputs).items()
            }

        if trial.record([text], shaken)[0] != [result]:
            return True
    return False
