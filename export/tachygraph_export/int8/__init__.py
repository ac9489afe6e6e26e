"""int8 weights for the CPU: calibrated on the user's text, and measured on more of it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import onnx

from tachygraph.bundle import INT8_GRAPH, INT8_WEIGHTS, Bundle
from tachygraph.errors import ExportError
from tachygraph.probes import Probe, measure
from tachygraph.tasks.base import Text
from tachygraph_export import weights
from tachygraph_export.checks import Trial, on_cpu
from tachygraph_export.draft import Draft
from tachygraph_export.int8 import rewrite, sample

WORST_ERROR = 0.2
"""Relative. Beyond it, int8 is another model."""
_PROBE_ROOM = 3
"""Another CPU rounds in other places, which gives other errors of the same size. A broken kernel gives larger ones."""
_DOUBT_ROOM = 3
"""The largest error of a corpus exceeds that of a few hundred decisions."""


def require_support(draft: Draft) -> None:
    if not draft.lean or all(each.op_type != "Attention" for each in draft.network.model.graph.node):
        raise ExportError("int8 is for the transformers that tachygraph restates, not for LSTMs or traced graphs")


def add(bundle: Bundle, model: onnx.ModelProto, trial: Trial, probes: Sequence[Probe], texts: Iterable[Text]) -> Any:
    """Write the int8 form of a graph saved in the bundle, and return its entry for the manifest."""
    names = list(dict.fromkeys(each.x for each in rewrite.chosen(model.graph)))
    if not names:
        raise ExportError("this model is too narrow to gain from int8")
    with on_cpu(bundle) as fp32:
        calibrating, measuring = sample.draw(trial, fp32, texts)
    spreads = sample.spreads(model, bundle.path, bundle.manifest.signature, names, (each.rows for each in calibrating))
    network = rewrite.quantise(model, bundle.path, spreads)
    weights.save(network, bundle.path / INT8_GRAPH, bundle.path / INT8_WEIGHTS)

    with on_cpu(bundle, graph=INT8_GRAPH) as int8:
        judge = partial(measure, bundle.manifest, int8, "int8")
        measured = judge(measuring)
        errors = [measured.relative_error, *(judge([probe]).relative_error for probe in probes)]
    if not measured.relative_error <= WORST_ERROR:
        raise ExportError(f"this model does not bear int8: its outputs move by {measured.relative_error:.0%}")
    thresholds = any(port.threshold is not None for port in bundle.manifest.signature.outputs.values())
    return asdict(replace(measured, limit=_PROBE_ROOM * max(errors))) | {
        "calibrated_tokens": sample.tokens(calibrating),
        "measured_tokens": sample.tokens(measuring),
        "doubt": _DOUBT_ROOM * measured.max_error if thresholds else 0.0,
    }
