"""The beam search. Costs are negative log-probabilities, so the best hypothesis sorts first."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tachygraph.tasks.restore import RestoreOptions
from tachygraph.tasks.restore.alphabet import Alphabet
from tachygraph.tasks.restore.queries import Queries, cheapest, to_costs
from tachygraph.tasks.restore.sites import Site
from tachygraph_kernels.rows import Array, offsets_of


class Hypothesis(NamedTuple):
    """A partly filled lacuna. The order of the fields breaks ties: the shorter wins, then the lower ids."""

    cost: float
    size: int
    core: str
    lengths: tuple[int, ...]
    """The length that this hypothesis gives each gap."""
    masks: tuple[int, ...]
    """The places in the core that are still to be filled."""


Choice = tuple[int, list[int], list[float]]
"""Which of a hypothesis's masks is filled, the best ids for it, and their costs."""


class Beam:
    """The search of one lacuna."""

    def __init__(self, site: Site, gap_costs: Sequence[Sequence[float]], mask: str, options: RestoreOptions) -> None:
        self.site, self._options = site, options
        self.finished: list[Hypothesis] = []
        # Gaps are independent, so the best combinations for all extend the best for the first few.
        best: list[tuple[float, int, tuple[int, ...]]] = [(0.0, 0, ())]
        for costs in gap_costs:
            longer = (
                (cost + more, total + length, (*lengths, length))
                for cost, total, lengths in best
                for length, more in enumerate(costs, 1)
            )
            best = sorted(longer)[: options.beam]
        self.open = _distinct([self._expand(cost, lengths, mask) for cost, _, lengths in best])
        self.most_picks = options.beam * max(len(each.masks) for each in self.open)
        """The most positions that this beam can read in one round."""

    def advance(self, choices: Iterator[Choice]) -> None:
        """Take a choice for each open hypothesis, and keep the best of their children."""
        last: list[tuple[Hypothesis, Choice]] = []
        others: list[tuple[Hypothesis, Choice]] = []
        for parent, choice in zip(self.open, choices, strict=False):
            (last if len(parent.masks) == 1 else others).append((parent, choice))
        top = self._options.top
        if last:
            self.finished = _distinct(self.finished + _best_children(last, top, self._cutoff()))[:top]
        self.open = _best_children(others, self._options.beam, self._cutoff())

    def fills(self, hypothesis: Hypothesis) -> Iterator[str]:
        """Yield the ids that stand in place of each marker."""
        lengths, shift = iter(hypothesis.lengths), 0
        for _, place, is_gap in self.site.markers:
            length = next(lengths) if is_gap else 1
            yield hypothesis.core[place + shift : place + shift + length]
            shift += length - 1

    def _cutoff(self) -> float:
        """Return the cost above which a hypothesis can't reach the top. Costs only rise, so it can be pruned."""
        return self.finished[-1].cost if len(self.finished) == self._options.top else math.inf

    def _expand(self, cost: float, lengths: tuple[int, ...], mask: str) -> Hypothesis:
        core = self.site.core
        gaps = [marker.place for marker in self.site.markers if marker.is_gap]
        for place, length in zip(gaps[::-1], lengths[::-1], strict=True):
            core = core[:place] + mask * length + core[place + 1 :]
        return Hypothesis(cost, len(core), core, lengths, tuple([at for at, each in enumerate(core) if each == mask]))


def _distinct(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """Sort hypotheses, the best first. Where two gaps spell one reading in several ways, keep the likeliest."""
    best: dict[str, Hypothesis] = {}
    for each in sorted(hypotheses):
        best.setdefault(each.core, each)
    return list(best.values())


def _best_children(parents: list[tuple[Hypothesis, Choice]], count: int, cutoff: float) -> list[Hypothesis]:
    """Return the best children. The parents' sorted letters are merged, so that few are ever spelt out."""
    heap = []
    for (cost, size, core, lengths, masks), (which, ids, costs) in parents:
        head, tail = core[: masks[which]], core[masks[which] + 1 :]
        family = (cost, head, tail, masks[:which] + masks[which + 1 :], ids, costs)
        heap.append((cost + costs[0], size, head + chr(ids[0]) + tail, lengths, 1, family))
    heapq.heapify(heap)
    children: dict[str, Hypothesis] = {}
    while heap and len(children) < count:
        total, size, core, lengths, rank, family = heap[0]
        if total > cutoff or total == math.inf:
            break
        cost, head, tail, masks, ids, costs = family
        if core not in children:
            children[core] = Hypothesis(total, size, core, lengths, masks)
        if rank < len(ids):
            heapq.heapreplace(heap, (cost + costs[rank], size, head + chr(ids[rank]) + tail, lengths, rank + 1, family))
        else:
            heapq.heappop(heap)
    return list(children.values())


class Round:
    """One step of many beams: their questions, then their choices, worked out together."""

    def __init__(self, beams: Sequence[Beam], queries: Queries, alphabet: Alphabet) -> None:
        self._beams, self._alphabet = beams, alphabet
        self._counts: list[int] = []
        self._spaced: list[bool] = []
        self._first = queries.asked
        space = alphabet.space
        for beam in beams:
            site = beam.site
            for _, size, core, _, masks in beam.open:
                left, right = site.frame(size)
                queries.ask(left + core + right, len(left), masks)
                self._counts.append(len(masks))
                around = site.before + core + site.after
                self._spaced += [around[at] == space or around[at + 2] == space for at in masks]

    def finish(self, letters: Array, options: RestoreOptions) -> None:
        """Every hypothesis fills its most confident mask, the leftmost on a tie."""
        fillable = self._alphabet.fillable
        costs = to_costs(letters[self._first : self._first + len(self._spaced)].take(fillable, 1))
        costs[np.array(self._spaced, bool), fillable.searchsorted(ord(self._alphabet.space))] = np.inf
        counts = np.array(self._counts, np.int64)
        firsts = offsets_of(counts)[:-1]
        chosen = np.lexsort((costs.min(1), np.arange(len(counts)).repeat(counts)))[firsts]
        order, best = cheapest(costs[chosen], max(options.beam, options.top))
        choices = zip((chosen - firsts).tolist(), fillable[order].tolist(), best.tolist(), strict=True)
        for beam in self._beams:
            beam.advance(choices)
