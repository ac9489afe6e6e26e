"""Checking the answers that were timed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from time import perf_counter
from typing import Any

from tachygraph.bundle import Bundle
from tachygraph.parity import MAX_ERROR_FP32, QUANTISED, RELATIVE_ERROR_FP16, compare
from tachygraph_bench import processes
from tachygraph_bench.contenders import UnfitError, start_torch
from tachygraph_bench.plugin import Setup
from tachygraph_bench.records import Record
from tachygraph_bench.tasks import plugin_for
from tachygraph_bench.worker import Outcome
from tachygraph_kernels.rows import Outputs

_MOST_CHANGED = 0.25
_ENOUGH_DECISIONS = 40
"""A long span of random weights nearly always holds a near tie, so ties alone must not excuse everything."""


def _refer(setup: Setup, texts: Sequence[Any], least: int, seconds: float) -> Iterator[tuple[Any]]:
    """The reference's answers for the first `least` texts, and for more while there is time."""
    try:
        start_torch(setup)
    except UnfitError:  # the CPU gives the same answers
        setup = replace(setup, device="cpu")
    import torch

    torch.backends.cudnn.allow_tf32 = False  # on by default, and no longer FP32
    reference = plugin_for(setup.task).reference(setup)
    began = 0.0
    for index, text in enumerate(texts):
        (answer,) = reference([text])
        yield (answer,)
        began = began or perf_counter()  # the first call starts the device's libraries
        if index + 1 >= least and perf_counter() - began > seconds:
            return


class Judge:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._ports = Bundle.open(setup.bundle).manifest.signature.outputs
        self._expected: dict[str, Any] = {}
        self._outputs: dict[object, tuple[Outputs, str]] = {}
        """Our outputs for each cell of the grid, with their precision."""

    def consult(self, outcomes: Sequence[Outcome], seconds: float, timeout: float) -> None:
        """Get the original model's answers, for some texts of each outcome."""
        lists = [[text for text, _ in each.answers] for each in outcomes if each.texts]
        texts = list({repr(text): text for text in chain(*zip_longest(*lists)) if text is not None}.values())
        if texts:
            answers = processes.stream(_refer, self._setup, texts, len(lists), seconds, forked=True, timeout=timeout)
            for text, (answer,) in zip(texts, list(answers), strict=False):
                self._expected[repr(text)] = answer

    def judge(self, record: Record, outcome: Outcome) -> None:
        """Fills in the record's check, and marks it if its answers are wrong."""
        if outcome.outputs is not None:
            self._judge_outputs(record, outcome.outputs, outcome.alone)
        else:
            self._judge_answers(record, outcome)
        if record.error is not None and not record.error < 1:  # no rounding gives NaN, or does worse than all zeros
            record.status = "wrong"

    def _judge_answers(self, record: Record, outcome: Outcome) -> None:
        plugin = plugin_for(self._setup.task)
        known = [
            (self._expected[repr(text)], answer) for text, answer in outcome.answers if repr(text) in self._expected
        ]
        # On a GPU, torch's FP32 is by default TF32 in places, which is as exact as FP16.
        precision = "fp16" if self._setup.gpu and record.precision == "fp32" else record.precision
        if checks := [plugin.check(expected, answer, precision) for expected, answer in known]:
            decisions, changed, beyond = (int(sum(column)) for column in list(zip(*checks, strict=True))[:3])
            error = float(max(check.error for check in checks))
            counts = {"decisions": decisions, "changed": changed, "beyond_ties": beyond, "error": error}
            record.check = {"against": "torch", "texts": len(checks)} | counts
            if (relative := plugin.error(known)) is not None:
                record.error = relative
            many = changed > _MOST_CHANGED * max(decisions, _ENOUGH_DECISIONS)
            if self._strict(record) and (beyond or many):
                record.status = "wrong"

    def _strict(self, record: Record) -> bool:
        """Say whether differences can disqualify. They are only counted in 8 bits, and for a CPU peer below FP32."""
        ours = record.role in ("ours", "variant")
        return record.precision == "fp32" or (record.precision not in QUANTISED and (ours or self._setup.gpu))

    def _judge_outputs(self, record: Record, outputs: Outputs, alone: Outputs | None) -> None:
        """Ours, whose parity the probes show, against the same row run alone; any other system against ours."""
        if record.role == "ours":
            self._outputs[record.cell] = outputs, record.precision
        ours, precision = self._outputs.get(record.cell, (None, None))
        expected = alone if record.role == "ours" else ours
        if expected and (shared := expected.keys() & outputs.keys()):
            parity = compare(self._ports, [({name: expected[name] for name in shared}, outputs)], record.precision)
            against = "the row alone" if record.role == "ours" else "ours"
            record.check = {"against": against, "error": parity.max_error, "relative_error": parity.relative_error}
            # Both sides have their own rounding.
            exact = not self._setup.gpu and precision == record.precision == "fp32"
            share = parity.max_error / MAX_ERROR_FP32 if exact else parity.relative_error / RELATIVE_ERROR_FP16
            if self._strict(record) and not share <= 2:
                record.status = "wrong"
