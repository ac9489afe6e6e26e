"""The user's text as rows for the network, and what those rows do inside it."""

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
from tachygraph.tasks.base import Forward, Text
from tachygraph_export.checks import Trial
from tachygraph_export.quantised.products import Spread
from tachygraph_export.rewriting import node, rebuilt
from tachygraph_kernels import machine
from tachygraph_kernels.rows import Array, Rows, Signature

LEAST_TOKENS = 500
"""To calibrate on, and again to measure on."""
CALIBRATING_TOKENS = 6_000
MEASURING_TOKENS = 24_000
_READ_PIECES = 10_000
_PIECE_CHARACTERS = 1500
_PIECE_ITEMS = 32
_FOLDS = {"ReduceSum": np.add, "ReduceSumSquare": np.add, "ReduceMax": np.maximum, "ReduceMin": np.minimum}


def _pieces(texts: Iterable[Text]) -> Iterator[Text]:
    """Long texts are cut, so that one file is as good a sample as many."""
    for text in texts:
        size = _PIECE_CHARACTERS if isinstance(text, str) else _PIECE_ITEMS
        yield from (text[first : first + size] for first in range(0, len(text), size))


def tokens(recorded: Iterable[Probe]) -> int:
    return sum(int(probe.rows.lengths.sum()) for probe in recorded)


def draw(trial: Trial, fp32: Forward, texts: Iterable[Text]) -> tuple[list[Probe], list[Probe]]:
    """Rows to calibrate on and, from other text, rows to measure on, each with its FP32 outputs."""
    pieces = list(islice(_pieces(texts), _READ_PIECES))
    random.Random(0).shuffle(pieces)
    calibrating: list[Probe] = []
    measuring: list[Probe] = []
    for piece in pieces:
        calibrated, measured = tokens(calibrating), tokens(measuring)
        if measured >= MEASURING_TOKENS:
            break
        due = min(CALIBRATING_TOKENS, max(LEAST_TOKENS, measured // 3))
        with suppress(DocumentError):
            (calibrating if calibrated < due else measuring).extend(trial.record([piece], fp32)[1])
    if min(tokens(calibrating), tokens(measuring)) < LEAST_TOKENS:
        count = tokens(calibrating + measuring)
        raise ExportError(f"the text for calibrating gives only {count:,} tokens; give a few thousand or more")
    return calibrating, measuring


def spreads(
    model: onnx.ModelProto, folder: Path, signature: Signature, names: Sequence[str], batches: Iterable[Rows]
) -> dict[str, Spread]:
    """Of the named values of a graph saved in `folder`."""
    sums = [node(kind, [name, "axes"], f"{name}/{kind}", keepdims=0) for name in names for kind in _FOLDS]
    shapes = [node("Shape", [name], f"{name}/Shape") for name in names]
    inputs = [each.name for each in model.graph.input]
    axes = numpy_helper.from_array(np.array([0, 1]), "axes")
    watched = rebuilt(model, [*model.graph.node, *sums, *shapes], [axes])
    outputs = [each.name for each in (*sums, *shapes)]
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    path = folder / "watched.onnx"
    path.write_bytes(watched.SerializeToString())
    session = cpu_session(path, machine.cpus())
    path.unlink()

    totals: dict[str, Array] = dict.fromkeys(outputs, np.zeros(1))
    for rows in batches:
        for index in range(len(rows)):  # alone, so that no padding is counted
            row, _ = signature.take(rows, np.array([index]))
            given = signature.pad(row)
            for name, values in zip(outputs, session.run(outputs, {k: given[k] for k in inputs}), strict=True):
                fold = _FOLDS.get(name.rpartition("/")[2])
                totals[name] = fold(totals[name], values) if fold else totals[name] + values[:-1].prod()
    found = {}
    for name in names:
        total, squares, high, low, count = (totals[f"{name}/{kind}"] for kind in (*_FOLDS, "Shape"))
        mean = total / count
        found[name] = Spread(mean, np.sqrt(np.maximum(squares / count - mean**2, 0)), np.maximum(high, -low))
    return found
