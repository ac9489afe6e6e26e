"""Checking the answers that were timed against the original torch model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from time import perf_counter
from typing import Any

from tachygraph.parity import MAX_ERROR_FP32, QUANTISED, RELATIVE_ERROR_FP16, compare
from tachygraph_bench import processes
from tachygraph_bench.plugin import Setup
from tachygraph_bench.records import Record
from tachygraph_bench.systems import TorchDeviceError, start_torch
from tachygraph_bench.tasks import plugin_for
from tachygraph_bench.worker import Measurement
from tachygraph_kernels.rows import Outputs

_MAX_CHANGED_SHARE = 0.25
"""The share of decisions that may differ. With random weights, a near tie would excuse nearly any long span."""
_MIN_DECISIONS = 40
"""A sample with fewer decisions than this is allowed as many changes as a sample of this size."""


def _reference_answers(setup: Setup, texts: Sequence[Any], min_texts: int, seconds: float) -> Iterator[Any]:
    """Yield the original model's answers for the first `min_texts` texts, and for more until `seconds` are up."""
    try:
        start_torch(setup)
    except TorchDeviceError:  # The CPU gives the same answers.
        setup = replace(setup, device="cpu")
    import torch

    torch.backends.cudnn.allow_tf32 = False  # TF32 is on by default, and is less exact than FP32.
    reference = plugin_for(setup.task).reference(setup)
    began = 0.0
    for index, text in enumerate(texts):
        yield from reference([text])
        began = began or perf_counter()  # The first call initialises CUDA's libraries, so it is not counted.
        if index + 1 >= min_texts and perf_counter() - began > seconds:
            return


class AnswerChecker:
    """Holds the expected answers for one model, and checks each system's measurements against them."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._ports = setup.manifest.signature.outputs
        self._expected: dict[str, Any] = {}
        self._outputs: dict[object, tuple[Outputs, str]] = {}
        """tachygraph's outputs and their precision, for each cell of the grid."""

    def run_reference(self, measurements: Sequence[Measurement], seconds: float, timeout: float) -> None:
        """Run the original model on some texts of each measurement, in another process, for about `seconds`."""
        lists = [[text for text, _ in each.answers] for each in measurements if each.texts]
        texts = list({repr(text): text for text in chain(*zip_longest(*lists)) if text is not None}.values())
        if texts:
            answers = processes.stream(
                _reference_answers, self._setup, texts, len(lists), seconds, forked=True, timeout=timeout
            )
            self._expected.update(zip(map(repr, texts), list(answers), strict=False))

    def check(self, record: Record, measurement: Measurement) -> None:
        """Fill in `record.check`, and set the record's status to "wrong" if the measurement's answers are wrong."""
        if measurement.outputs is not None:
            self._check_outputs(record, measurement.outputs, measurement.alone)
        else:
            self._check_answers(record, measurement)
        # Rounding can't explain NaN, or an error as large as that of all zeros.
        if record.error is not None and not record.error < 1:
            record.status = "wrong"

    def _check_answers(self, record: Record, measurement: Measurement) -> None:
        plugin = plugin_for(self._setup.task)
        answers = [(repr(text), answer) for text, answer in measurement.answers]
        known = [(self._expected[key], answer) for key, answer in answers if key in self._expected]
        # On a GPU, torch runs some FP32 operators in TF32 by default, which is only as exact as FP16.
        precision = "fp16" if self._setup.gpu and record.precision == "fp32" else record.precision
        if checks := [plugin.check(expected, answer, precision) for expected, answer in known]:
            decisions, changed, beyond = (int(sum(column)) for column in list(zip(*checks, strict=True))[:3])
            error = float(max(check.error for check in checks))
            counts = {"decisions": decisions, "changed": changed, "beyond_ties": beyond, "error": error}
            record.check = {"against": "torch", "texts": len(checks)} | counts
            if (relative := plugin.error(known)) is not None:
                record.error = relative
            many = changed > _MAX_CHANGED_SHARE * max(decisions, _MIN_DECISIONS)
            if self._strict(record) and (beyond or many):
                record.status = "wrong"

    def _strict(self, record: Record) -> bool:
        """Return whether differences make the record wrong. They don't in 8 bits, or for a CPU peer below FP32."""
        ours = record.role in ("ours", "variant")
        return record.precision == "fp32" or (record.precision not in QUANTISED and (ours or self._setup.gpu))

    def _check_outputs(self, record: Record, outputs: Outputs, alone: Outputs | None) -> None:
        """Compare tachygraph's network outputs with the same row run alone, and other systems' with tachygraph's."""
        if record.role == "ours":
            self._outputs[record.cell] = outputs, record.precision
        ours, precision = self._outputs.get(record.cell, (None, None))
        expected = alone if record.role == "ours" else ours
        if expected and (shared := expected.keys() & outputs.keys()):
            parity = compare(self._ports, [({name: expected[name] for name in shared}, outputs)], record.precision)
            against = "the row alone" if record.role == "ours" else "ours"
            record.check = {"against": against, "error": parity.max_error, "relative_error": parity.relative_error}
            # Both sides have rounding errors, so twice the usual tolerance is allowed.
            exact = not self._setup.gpu and precision == record.precision == "fp32"
            share = parity.max_error / MAX_ERROR_FP32 if exact else parity.relative_error / RELATIVE_ERROR_FP16
            if self._strict(record) and not share <= 2:
                record.status = "wrong"
