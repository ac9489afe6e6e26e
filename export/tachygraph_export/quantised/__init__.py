"""8-bit weights, int8 for the CPU or FP8 for a GPU: calibrated on the user's text, and measured on more of it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import onnx

from tachygraph.bundle import Bundle, quantised_graph
from tachygraph.errors import ExportError
from tachygraph.parity import RELATIVE_ERROR_FP16
from tachygraph.probes import Probe, measure
from tachygraph.tasks.base import Text
from tachygraph_export import weights
from tachygraph_export.checks import Trial, on_cpu
from tachygraph_export.draft import Draft
from tachygraph_export.quantised import fp8, int8, sample

WORST_ERROR = 0.2
"""Relative. Beyond it, the result is another model."""
_PROBE_ROOM = 3
"""Another device rounds in other places, which gives other errors of the same size. A broken one gives larger ones."""
_DOUBT_ROOM = 3
"""The largest error of a corpus exceeds that of a few hundred decisions."""


def require_support(draft: Draft, precision: str) -> None:
    if not draft.lean or all(each.op_type != "Attention" for each in draft.network.model.graph.node):
        raise ExportError(
            f"{precision} is for the transformers that tachygraph restates, not for LSTMs or traced graphs"
        )


def add(
    bundle: Bundle, model: onnx.ModelProto, precision: str, trial: Trial, probes: Sequence[Probe], texts: Iterable[Text]
) -> Any:
    """Write the 8-bit form of a graph saved in the bundle, and return its entry for the manifest."""
    method, graph = int8 if precision == "int8" else fp8, quantised_graph(precision)
    names = list(dict.fromkeys(each.x for each in method.chosen(model.graph)))
    if not names:
        raise ExportError(f"this model is too narrow to gain from {precision}")
    with on_cpu(bundle) as fp32:
        calibrating, measuring = sample.draw(trial, fp32, texts)
    spreads = sample.spreads(model, bundle.path, bundle.manifest.signature, names, (each.rows for each in calibrating))
    network = method.quantise(model, bundle.path, spreads)
    weights.save(network, bundle.path / graph, (bundle.path / graph).with_suffix(".weights"))

    with on_cpu(bundle, graph=graph) as rough:
        judge = partial(measure, bundle.manifest, rough, precision)
        measured = judge(measuring)
        errors = [measured.relative_error, *(judge([probe]).relative_error for probe in probes)]
    if not measured.relative_error <= WORST_ERROR:
        raise ExportError(f"this model does not bear {precision}: its outputs move by {measured.relative_error:.0%}")
    # Around its FP8 products a GPU works in FP16, and the CPU that measured them in FP32.
    limit = _PROBE_ROOM * max(errors) + (RELATIVE_ERROR_FP16 if precision == "fp8" else 0)
    margins = [
        abs(probe.expected[name] - port.threshold)
        for name, port in bundle.manifest.signature.outputs.items()
        if port.threshold is not None
        for probe in measuring
    ]
    doubt = _DOUBT_ROOM * measured.max_error if margins else 0.0
    return asdict(replace(measured, limit=limit)) | {
        "calibrated_tokens": sample.tokens(calibrating),
        "measured_tokens": sample.tokens(measuring),
        "doubt": doubt,
        "doubtful": sum(int((each <= doubt).sum()) for each in margins),
    }
