"""Decide which LSTM kernel runs each time step, as sequences end and the batch shrinks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tachygraph_kernels.cuda.tuning import power_of_two
from tachygraph_kernels.rows import Array, offsets_of, runs


class Tier(NamedTuple):
    """A tier gives the tile sizes for the time steps that have more than `above` active rows."""

    above: int
    rows: int
    units: int
    depth: int
    warps: int
    stages: int


class PersistentVariant(NamedTuple):
    """The persistent kernel can take up to `rows` rows, with `held` quarters of its weights in registers."""

    rows: int
    held: int


class Tuning(NamedTuple):
    """A tuning lists the variants of both kernels for one kind of GPU, from the most rows to the fewest."""

    tiers: tuple[Tier, ...]
    persistent: tuple[PersistentVariant, ...] = ()
    units_per_program: int = 16
    """Each program of the persistent kernel computes this many units."""

    def fits_on_chip(self, width: int, multiprocessors: int) -> bool:
        """Return whether the weights of `width` padded units can stay on the chip. An SM of sm_90 holds 256 KB."""
        return width == power_of_two(width) and width <= min(2048, self.units_per_program * multiprocessors)


# These tiles were measured on an H100. The portable ones fit the 99 KB of shared memory of sm_86 and sm_89.
HOPPER = Tuning(
    (
        Tier(256, 128, 64, 64, 8, 4),
        Tier(128, 128, 32, 64, 8, 5),
        Tier(64, 128, 16, 128, 8, 4),
        Tier(0, 64, 16, 128, 4, 6),
    ),
    (PersistentVariant(8, 2), PersistentVariant(4, 1), PersistentVariant(2, 2), PersistentVariant(1, 2)),
)
PORTABLE = Tuning((Tier(128, 128, 32, 64, 8, 3), Tier(32, 64, 16, 64, 4, 4), Tier(0, 32, 16, 128, 4, 4)))


def padded(units: int) -> int:
    return -(-units // 64) * 64


class PersistentLaunch(NamedTuple):
    """The persistent kernel runs the time steps from `begin` to `end` of the first `active` sentences."""

    variant: PersistentVariant
    active: int
    begin: int
    end: int


class Schedule(NamedTuple):
    sentences: Array
    """This has each sentence's row number, first token and length, with the longest sentence first."""
    tiled: list[tuple[Tier, Array]]
    """Each launch of `tiled_steps` has a tier and a table of blocks."""
    persistent: list[PersistentLaunch]


def schedule(lengths: Array, tiers: Sequence[Tier], variants: Sequence[PersistentVariant]) -> Schedule:
    """Divide the time steps of sequences with these `lengths` among the tiled `tiers` and persistent `variants`."""
    order = np.argsort(-lengths, kind="stable")
    plan = Schedule(np.stack([order, offsets_of(lengths)[order], lengths[order]], 1), [], [])
    active = len(lengths) - np.bincount(lengths).cumsum()
    few, step = [*(variant.rows for variant in variants), 0], 0

    def until(rows: int) -> int:
        """Return the first time step that has at most `rows` active rows."""
        return int(plan.sentences[rows, 2]) if rows < len(lengths) else 0

    for tier in tiers:
        if (end := until(max(tier.above, few[0]))) > step:
            plan.tiled.append((tier, _blocks(active[step:end], step, tier.rows)))
            step = end
    for variant, fewer in zip(variants, few[1:], strict=True):
        if (end := until(fewer)) > step:
            plan.persistent.append(PersistentLaunch(variant, int(active[step]), step, end))
            step = end
    return plan


def _blocks(active: Array, first_step: int, rows: int) -> Array:
    counts = -(-active // rows)
    steps, blocks = np.arange(len(active)).repeat(counts), runs(np.zeros_like(counts), counts)
    before = np.where(steps > 0, offsets_of(counts)[steps - 1] + blocks, -1)
    return np.stack([first_step + steps, blocks * rows, active[steps], before], 1)
