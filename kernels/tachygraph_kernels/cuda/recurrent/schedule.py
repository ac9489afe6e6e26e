"""Which kernel runs which steps of a batch, as it shrinks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tachygraph_kernels.cuda.tuning import power_of_two
from tachygraph_kernels.rows import Array, offsets_of, runs


class Tier(NamedTuple):
    """The tiles for the steps that have more than `above` rows."""

    above: int
    rows: int
    units: int
    depth: int
    warps: int
    stages: int


class Resident(NamedTuple):
    """The resident kernel for up to so many rows, with so many quarters of its weights in registers."""

    rows: int
    held: int


class Tuning(NamedTuple):
    """Both kinds of kernel are listed from the most rows to the fewest."""

    tiers: tuple[Tier, ...]
    resident: tuple[Resident, ...] = ()
    share: int = 16
    """The units of one program of the resident kernel."""

    def keeps(self, width: int, multiprocessors: int) -> bool:
        """Whether the weights of so many padded units can stay on the chip: an sm_90 has room for 256 KB of them."""
        return width == power_of_two(width) and width <= min(2048, self.share * multiprocessors)


# Measured on an H100. The portable tiles fit the 99 KB of shared memory that an sm_86 or sm_89 program gets.
HOPPER = Tuning(
    (
        Tier(256, 128, 64, 64, 8, 4),
        Tier(128, 128, 32, 64, 8, 5),
        Tier(64, 128, 16, 128, 8, 4),
        Tier(0, 64, 16, 128, 4, 6),
    ),
    (Resident(8, 2), Resident(4, 1), Resident(2, 2), Resident(1, 2)),
)
PORTABLE = Tuning((Tier(128, 128, 32, 64, 8, 3), Tier(32, 64, 16, 64, 4, 4), Tier(0, 32, 16, 128, 4, 4)))


def padded(units: int) -> int:
    return -(-units // 64) * 64


class Stretch(NamedTuple):
    """A launch of the resident kernel."""

    variant: Resident
    going: int
    begin: int
    end: int


class Schedule(NamedTuple):
    sentences: Array
    """Longest first: each row's number, first token and length."""
    tiled: list[tuple[Tier, Array]]
    """Each launch's blocks, as `tiled_steps` takes them."""
    resident: list[Stretch]


def schedule(lengths: Array, tiers: Sequence[Tier], variants: Sequence[Resident]) -> Schedule:
    order = np.argsort(-lengths, kind="stable")
    plan = Schedule(np.stack([order, offsets_of(lengths)[order], lengths[order]], 1), [], [])
    going = len(lengths) - np.bincount(lengths).cumsum()
    few, step = [*(variant.rows for variant in variants), 0], 0

    def until(rows: int) -> int:
        """The first step with at most so many rows."""
        return int(plan.sentences[rows, 2]) if rows < len(lengths) else 0

    for tier in tiers:
        if (end := until(max(tier.above, few[0]))) > step:
            plan.tiled.append((tier, _blocks(going[step:end], step, tier.rows)))
            step = end
    for variant, fewer in zip(variants, few[1:], strict=True):
        if (end := until(fewer)) > step:
            plan.resident.append(Stretch(variant, int(going[step]), step, end))
            step = end
    return plan


def _blocks(going: Array, first_step: int, rows: int) -> Array:
    counts = -(-going // rows)
    steps, places = np.arange(len(going)).repeat(counts), runs(np.zeros_like(counts), counts)
    before = np.where(steps > 0, offsets_of(counts)[steps - 1] + places, -1)
    return np.stack([first_step + steps, places * rows, going[steps], before], 1)
