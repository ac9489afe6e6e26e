"""Compare an export with the torch model, both in its outputs and in the results that a user would get."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tachygraph import probes, selection
from tachygraph.backends.base import Backend, Limits
from tachygraph.backends.onnxruntime import OnnxRuntimeBackend
from tachygraph.batcher import Batcher, Job
from tachygraph.bundle import Bundle
from tachygraph.errors import BackendError
from tachygraph.parity import MAX_ERROR_FP32
from tachygraph.probes import Probe
from tachygraph.task import Forward, Text
from tachygraph.tasks import TASKS, task_class
from tachygraph_export.conversion import Conversion
from tachygraph_kernels.rows import Outputs, Rows

_MAX_SENSITIVITY = 6
"""A probe text is reworded if the model amplifies noise by more than this factor.

Trained encoders have a factor of about 3 on most texts, and of 10 to 30 on a few.
"""
_MAX_WORDINGS = 4


class _Group(NamedTuple):
    """Probe texts, with torch's decisions and outputs for them."""

    texts: Sequence[Text]
    decisions: list[Any]
    probes: list[Probe]


class TaskRecorder:
    """The recorder runs a bundle's task over any forward function, and records the network's inputs and outputs."""

    def __init__(self, bundle: Bundle, options: Mapping[str, Any]) -> None:
        kind = task_class(bundle.manifest.task)
        self._task = kind(bundle, Limits(tokens=kind.batch_tokens["cpu"], rows=kind.batch_tokens["cpu"]))
        self._options = TASKS[bundle.manifest.task].options(**options)
        self._outputs = tuple(bundle.manifest.signature.outputs)

    def record(self, texts: Sequence[Text], network: Forward) -> tuple[list[Any], list[Probe]]:
        """Run `texts` through `network`. Return each text's result without its scores, and a probe for each batch."""
        recorded = []

        def forward(rows: Rows, _: tuple[str, ...]) -> Outputs:
            recorded.append(Probe(rows, network(rows, self._outputs)))
            return {name: values.copy() for name, values in recorded[-1].expected.items()}

        return [_decisions(result.row()) for result in self._task.run(texts, forward, self._options)], recorded


def _decisions(value: Any) -> Any:
    """Return a result with its scores removed, since those are compared through the network's outputs."""
    if isinstance(value, dict):
        return {key: _decisions(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_decisions(each) for each in value]
    return None if isinstance(value, float) else value


def _cpu_backend(bundle: Bundle, graph: str | None) -> Backend:
    budgets = task_class(bundle.manifest.task).batch_tokens
    ((_, settings),) = selection.candidates(budgets, device="cpu", precision="fp32")
    return OnnxRuntimeBackend(bundle, settings, graph=graph)


def _forward(bundle: Bundle, backend: Backend) -> Forward:
    batcher = Batcher(backend, bundle.manifest.signature)
    return lambda rows, outputs: batcher.run(rows, outputs, Job())


@contextmanager
def on_cpu(bundle: Bundle, *, graph: str | None = None) -> Iterator[Forward]:
    """Open the bundle on ONNX Runtime's CPU provider. `graph` names a file to run in place of the FP32 graph."""
    with closing(_cpu_backend(bundle, graph)) as backend:
        yield _forward(bundle, backend)


def _stable_group(conversion: Conversion, recorder: TaskRecorder, texts: Sequence[Text]) -> _Group:
    """Record the texts on the torch model, and reword them if that model is too sensitive to noise on them.

    A trained encoder can have a token that is on the verge of becoming an attention sink. There torch's own rounding
    error is a hundred times the usual one, and a correct export or backend would fail by chance. The exported graph has
    no part in the choice of wording.
    """
    tried = []
    for _ in range(_MAX_WORDINGS):
        group = _Group(texts, *recorder.record(texts, conversion.reference))
        worst = max(map(conversion.sensitivity, group.probes), default=0) if conversion.sensitivity else 0
        if worst <= _MAX_SENSITIVITY:
            return group
        tried.append((worst, group))
        texts = [f"{rest} {first}".strip() for first, _, rest in (str(text).partition(" ") for text in texts)]
    return min(tried, key=itemgetter(0))[1]


def against_torch(conversion: Conversion, bundle: Bundle, recorder: TaskRecorder) -> tuple[list[Probe], dict[str, Any]]:
    """Check the bundle's graph against torch, and return the probes and the manifest's parity entry for FP32.

    A difference in the outputs or in the results raises BackendError.
    """
    groups = [_stable_group(conversion, recorder, texts) for texts in conversion.probes]
    recorded = [probe for group in groups for probe in group.probes]
    with closing(_cpu_backend(bundle, None)) as backend:
        # Rows of different lengths share a batch, as they do on a GPU, so that a mask that does nothing is caught.
        backend.limits = replace(backend.limits, overhead=backend.limits.tokens // 4)
        parity = probes.check(bundle, backend, "fp32", recorded)
        ours = [recorder.record(group.texts, _forward(bundle, backend))[0] for group in groups]

    results = changed = 0
    for group, decisions in zip(groups, ours, strict=True):
        for text, wanted, actual in zip(group.texts, group.decisions, decisions, strict=True):
            results, changed = results + 1, changed + (wanted != actual)
            if wanted != actual and not _near_tie(conversion, recorder, text, wanted):
                raise BackendError(f"the result for {str(text)[:60]!r} is not torch's")
    return recorded, asdict(parity) | {"results": results, "results_changed": changed}


def _near_tie(conversion: Conversion, recorder: TaskRecorder, text: Text, result: Any) -> bool:
    """Return whether torch's own result changes when its outputs move by the allowed error, in either direction."""
    for sign in (1, -1):
        noise = np.random.default_rng(0)

        def perturbed(rows: Rows, outputs: tuple[str, ...], sign: int = sign, noise: Any = noise) -> Outputs:
            return {
                name: (values + sign * MAX_ERROR_FP32 * noise.uniform(-1, 1, values.shape)).astype(values.dtype)
                for name, values in conversion.reference(rows, outputs).items()
            }

        if recorder.record([text], perturbed)[0] != [result]:
            return True
    return False
