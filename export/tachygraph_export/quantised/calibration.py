"""Turn the user's text into calibration rows, and collect the activation statistics that they produce."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tachygraph.backends.onnxruntime import cpu_session
from tachygraph.errors import DocumentError, ExportError
from tachygraph.probes import Probe
from tachygraph.task import Forward, Text
from tachygraph_export.checks import TaskRecorder
from tachygraph_export.quantised.matmuls import ActivationStatistics, node, with_nodes
from tachygraph_kernels import machine
from tachygraph_kernels.rows import Array, Rows, Signature

MIN_TOKENS = 500
"""Calibrating and measuring each need at least this many tokens."""
CALIBRATING_TOKENS = 6_000
MEASURING_TOKENS = 24_000
_READ_PIECES = 10_000
_PIECE_CHARACTERS = 1500
_PIECE_ITEMS = 32
_FOLDS = {"ReduceSum": np.add, "ReduceSumSquare": np.add, "ReduceMax": np.maximum, "ReduceMin": np.minimum}


def _pieces(texts: Iterable[Text]) -> Iterator[Text]:
    """Cut long texts into pieces, so that one long file is as good a sample as many short ones."""
    for text in texts:
        size = _PIECE_CHARACTERS if isinstance(text, str) else _PIECE_ITEMS
        yield from (text[first : first + size] for first in range(0, len(text), size))


def tokens(recorded: Iterable[Probe]) -> int:
    return sum(int(probe.rows.lengths.sum()) for probe in recorded)


def draw(recorder: TaskRecorder, fp32: Forward, texts: Iterable[Text]) -> tuple[list[Probe], list[Probe]]:
    """Split `texts` into rows to calibrate on and rows to measure on, each with its outputs from `fp32`."""
    pieces = list(islice(_pieces(texts), _READ_PIECES))
    random.Random(0).shuffle(pieces)
    calibrating: list[Probe] = []
    measuring: list[Probe] = []
    for piece in pieces:
        calibrated, measured = tokens(calibrating), tokens(measuring)
        if measured >= MEASURING_TOKENS:
            break
        due = min(CALIBRATING_TOKENS, max(MIN_TOKENS, measured // 3))
        with suppress(DocumentError):
            (calibrating if calibrated < due else measuring).extend(recorder.record([piece], fp32)[1])
    if min(tokens(calibrating), tokens(measuring)) < MIN_TOKENS:
        count = tokens(calibrating + measuring)
        raise ExportError(f"the text for calibrating gives only {count:,} tokens; give a few thousand or more")
    return calibrating, measuring


def activation_statistics(
    model: onnx.ModelProto, folder: Path, signature: Signature, names: Sequence[str], batches: Iterable[Rows]
) -> dict[str, ActivationStatistics]:
    """Run `batches` through `model`, which is saved in `folder`, and return statistics for the tensors in `names`."""
    sums = [node(kind, [name, "axes"], f"{name}/{kind}", keepdims=0) for name in names for kind in _FOLDS]
    shapes = [node("Shape", [name], f"{name}/Shape") for name in names]
    inputs = [each.name for each in model.graph.input]
    axes = numpy_helper.from_array(np.array([0, 1]), "axes")
    instrumented = with_nodes(model, [*model.graph.node, *sums, *shapes], [axes])
    outputs = [each.name for each in (*sums, *shapes)]
    instrumented.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    path = folder / "watched.onnx"
    path.write_bytes(instrumented.SerializeToString())
    session = cpu_session(path, machine.cpus())
    path.unlink()

    totals: dict[str, Array] = dict.fromkeys(outputs, np.zeros(1))
    for rows in batches:
        for index in range(len(rows)):  # Each row runs alone, so that no padding is counted.
            row, _ = signature.take(rows, np.array([index]))
            given = signature.pad(row)
            for name, values in zip(outputs, session.run(outputs, {k: given[k] for k in inputs}), strict=True):
                fold = _FOLDS.get(name.rpartition("/")[2])
                totals[name] = fold(totals[name], values) if fold else totals[name] + values[:-1].prod()
    found = {}
    for name in names:
        total, squares, high, low, count = (totals[f"{name}/{kind}"] for kind in (*_FOLDS, "Shape"))
        mean = total / count
        deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
        found[name] = ActivationStatistics(mean, deviation, np.maximum(high, -low))
    return found
