"""Which kernel runs which steps of a batch, as it shrinks."""

from typing import NamedTuple

import numpy as np

from tachygraph.rows import Array, edges, runs
from tachygraph_kernels.tuning import power_of_two


class Tier(NamedTuple):
    """The tiles for the steps that have more than `above` rows."""

    above: int
    rows: int
    units: int
    depth: int
    warps: int
    stages: int


class Tuning(NamedTuple):
    tiers: tuple[Tier, ...]
    resident: tuple[tuple[int, int], ...] = ()
    """The variants of the resident kernel, smallest first: their rows, and the quarters of weights in registers."""
    few: int = 0
    """From this many rows down, the resident kernel takes over."""
    share: int = 16
    """The units of one of its programs."""

    def keeps(self, width: int, multiprocessors: int) -> bool:
        """Whether the weights of so many padded units can stay on the chip: an sm_90 has room for 256 KB of them."""
        return width == power_of_two(width) and width <= min(2048, self.share * multiprocessors)


# Measured on an H100. The portable tiles fit the 99 KB of shared memory that an sm_86 or sm_89 program gets.
HOPPER = Tuning(
    (Tier(512, 128, 64, 64, 8, 4), Tier(128, 128, 32, 64, 4, 3), Tier(0, 64, 16, 128, 4, 5)), ((1, 2), (8, 2)), 16
)
PORTABLE = Tuning((Tier(128, 128, 32, 64, 8, 3), Tier(0, 32, 16, 128, 4, 3)))


def padded(units: int) -> int:
    return -(-units // 64) * 64


class Schedule(NamedTuple):
    sentences: Array
    """Longest first: each row's number, first token and length."""
    tiled: list[tuple[Tier, Array]]
    """Each launch's blocks, as `tiled_steps` takes them."""
    since: int
    awaited: int
    """The step from which the resident kernel runs, and the sentences that are left for it."""


def schedule(lengths: Array, tiers: tuple[Tier, ...], few: int) -> Schedule:
    order = np.argsort(-lengths, kind="stable")
    sentences = np.stack([order, edges(lengths)[order], lengths[order]], 1)
    if len(lengths) <= few:
        return Schedule(sentences, [], 0, len(lengths))
    going = len(lengths) - np.bincount(lengths).cumsum()
    tiled, step = [], 0
    for tier in tiers:
        if (end := int(np.count_nonzero(going > max(tier.above, few)))) > step:
            tiled.append((tier, _blocks(going[step:end], step, tier.rows)))
            step = end
    return Schedule(sentences, tiled, step, int(going[step]))


def _blocks(going: Array, first_step: int, rows: int) -> Array:
    counts = -(-going // rows)
    steps, places = np.arange(len(going)).repeat(counts), runs(np.zeros_like(counts), counts)
    before = np.where(steps > 0, edges(counts)[steps - 1] + places, -1)
    return np.stack([first_step + steps, places * rows, going[steps], before], 1)
