"""The one definition of "the same answers as torch"."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from tachygraph_kernels.rows import Array, Outputs, Port

MAX_ERROR_FP32 = 1e-3
RELATIVE_ERROR_FP16 = 5e-3
NEAR_TIE_FP16 = 10 * RELATIVE_ERROR_FP16
"""A margin below this share of the reference's root mean square is a near tie."""
QUANTISED = {"int8": "int16", "fp8": "fp16"}
"""These precisions change some decisions. Each maps to the one in which values near a threshold are rechecked."""


@dataclass(frozen=True, kw_only=True)
class Parity:
    precision: str
    max_error: float
    relative_error: float
    """The relative L2 error of the worst output."""
    decisions: int
    changed: int
    changed_beyond_ties: int
    limit: float
    """In FP32 this bounds `max_error`, and in any other precision `relative_error`."""

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any]) -> Self:
        """Read an entry of the manifest's `parity`, ignoring its other fields."""
        return cls(**{field.name: entry[field.name] for field in fields(cls)})

    @property
    def passed(self) -> bool:
        """Whether the error is within the limit. Only a quantised precision may change a clear decision."""
        error = self.max_error if self.precision == "fp32" else self.relative_error
        return error <= self.limit and (self.precision in QUANTISED or not self.changed_beyond_ties)

    def __str__(self) -> str:
        limit = f"{self.limit:.2g} {'largest' if self.precision == 'fp32' else 'relative'}"
        errors = f"largest error {self.max_error:.1e}, relative {self.relative_error:.1e} (limit: {limit})"
        changes = f"{self.changed} of {self.decisions:,} decisions differ, {self.changed_beyond_ties} beyond near ties"
        return f"{errors}; {changes}" if self.decisions else errors


def _margins(port: Port, expected: Array, actual: Array) -> Array:
    """Return by how much the reference prefers its own decision to ours, or -1 where the two agree."""
    if port.argmax:
        chosen = actual.argmax(-1)
        margins = expected.max(-1) - np.take_along_axis(expected, chosen[:, None], -1)[:, 0]
        return np.where(chosen == expected.argmax(-1), -1, margins)
    if port.threshold is not None:
        agree = (expected >= port.threshold) == (actual >= port.threshold)
        return np.where(agree, -1, np.abs(expected - port.threshold)).ravel()
    return np.empty(0)


def compare(
    ports: Mapping[str, Port], pairs: Iterable[tuple[Outputs, Outputs]], precision: str, *, limit: float | None = None
) -> Parity:
    """Judge (torch's, ours) pairs of outputs. A quantised precision has no limit of its own: each bundle sets one."""
    pairs = list(pairs)
    errors, relative, decisions, changed, beyond = [0.0], [0.0], 0, 0, 0
    for name, port in ports.items():
        both = [
            (torch[name], ours[name]) for torch, ours in pairs if name in torch and name in ours and ours[name].size
        ]
        if not both:
            continue
        expected, actual = (np.concatenate(side).astype(np.float64) for side in zip(*both, strict=True))
        size = float(np.sqrt(np.mean(expected**2))) or 1.0
        errors.append(float(np.abs(actual - expected).max()))
        relative.append(float(np.sqrt(np.mean((actual - expected) ** 2))) / size)
        margins = _margins(port, expected, actual)
        decisions += len(margins)
        changed += int((margins >= 0).sum())
        beyond += int((margins > (2 * MAX_ERROR_FP32 if precision == "fp32" else NEAR_TIE_FP16 * size)).sum())
    return Parity(
        precision=precision,
        max_error=float(np.max(errors)),  # Unlike max(), this keeps a NaN.
        relative_error=float(np.max(relative)),
        decisions=decisions,
        changed=changed,
        changed_beyond_ties=beyond,
        limit=limit or (MAX_ERROR_FP32 if precision == "fp32" else RELATIVE_ERROR_FP16),
    )
