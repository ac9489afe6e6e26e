"""Add int8 weights for the CPU, or FP8 weights for a GPU. They are calibrated and measured on the user's text."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import onnx

from tachygraph.bundle import GRAPH, Bundle, quantised_graph
from tachygraph.errors import ExportError
from tachygraph.parity import RELATIVE_ERROR_FP16
from tachygraph.probes import Probe, measure
from tachygraph.task import Text
from tachygraph_export import weights
from tachygraph_export.checks import TaskRecorder, on_cpu
from tachygraph_export.conversion import Conversion
from tachygraph_export.quantised import calibration, fp8, int8

MAX_RELATIVE_ERROR = 0.2
"""A quantised model whose relative error exceeds this is refused, because it is in effect another model."""
_PROBE_ERROR_FACTOR = 3
"""A backend may have this many times the measured error.

Another device rounds in other places, which gives different errors of the same size. A broken one gives larger errors.
"""
_RECHECK_FACTOR = 3
"""The recheck margin is this many times the largest measured error, since a corpus has larger errors than a sample.

A value within that margin of its threshold is computed again without quantisation.
"""


def require_support(conversion: Conversion, precision: str) -> None:
    if not conversion.native or all(each.op_type != "Attention" for each in conversion.network.model.graph.node):
        raise ExportError(f"{precision} is for transformers with a native graph, not for LSTMs or traced graphs")


def add(bundle: Bundle, precision: str, recorder: TaskRecorder, probes: Sequence[Probe], texts: Iterable[Text]) -> Any:
    """Write the quantised form of the bundle's saved graph, and return its parity entry for the manifest.

    `recorder` turns `texts` into rows for calibrating and measuring. The error on `probes` also counts towards the
    limit that a backend must meet.
    """
    model = onnx.load(bundle.path / GRAPH, load_external_data=False)
    method, graph = int8 if precision == "int8" else fp8, quantised_graph(precision)
    names = list(dict.fromkeys(each.x for each in method.select(model.graph)))
    if not names:
        raise ExportError(f"this model is too narrow to gain from {precision}")
    with on_cpu(bundle) as fp32:
        calibrating, measuring = calibration.draw(recorder, fp32, texts)
    batches = (each.rows for each in calibrating)
    statistics = calibration.activation_statistics(model, bundle.path, bundle.manifest.signature, names, batches)
    network = method.quantise(model, bundle.path, statistics)
    weights.save(network, bundle.path / graph, (bundle.path / graph).with_suffix(".weights"))

    with on_cpu(bundle, graph=graph) as quantised:
        evaluate = partial(measure, bundle.manifest, quantised, precision)
        measured = evaluate(measuring)
        errors = [measured.relative_error, *(evaluate([probe]).relative_error for probe in probes)]
    if not measured.relative_error <= MAX_RELATIVE_ERROR:
        raise ExportError(
            f"this model loses too much accuracy in {precision}: its outputs move by {measured.relative_error:.0%}"
        )
    # A GPU works in FP16 between its FP8 matmuls, whereas the CPU that measured them works in FP32.
    limit = _PROBE_ERROR_FACTOR * max(errors) + (RELATIVE_ERROR_FP16 if precision == "fp8" else 0)
    margins = [
        abs(probe.expected[name] - port.threshold)
        for name, port in bundle.manifest.signature.outputs.items()
        if port.threshold is not None
        for probe in measuring
    ]
    recheck_margin = _RECHECK_FACTOR * measured.max_error if margins else 0.0
    return asdict(replace(measured, limit=limit)) | {
        "calibrated_tokens": calibration.tokens(calibrating),
        "measured_tokens": calibration.tokens(measuring),
        "doubt": recheck_margin,
        "doubtful": sum(int((each <= recheck_margin).sum()) for each in margins),
    }
