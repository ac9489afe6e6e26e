"""Questions for the network, gathered so that identical rows run once."""

from collections.abc import Sequence

import numpy as np

from tachygraph.task import Forward
from tachygraph.tasks.restore.alphabet import to_array
from tachygraph.tasks.restore.words import Words
from tachygraph_kernels.rows import LENGTH, Array, Outputs, Rows, lengths_of, offsets_of

CHARACTER_IDS, WORD_IDS, PICKS = "input_ids", "word_ids", "picks"
"""The graph's inputs. PICKS, on an axis of its own, holds the positions that are read; a row's first is 0."""
LETTERS, GAPS, DATE, REGION = "letters", "gaps", "date", "region"
"""The graph's outputs. The first two have a row for each pick, and the others one for each input row."""

_CALL_TOKENS = 1 << 20


class Queries:
    def __init__(self, words: Words, context: int) -> None:
        self._words, self._context = words, context
        self._rows: dict[str, int] = {}
        self._wanted: list[int] = []

    @property
    def asked(self) -> int:
        """The index at which the next answer will be."""
        return len(self._wanted)

    def row(self, ids: str) -> int:
        """Add a row unless it is there already, and return the index at which its date and region will be."""
        return self._rows.setdefault(ids, len(self._rows))

    def ask(self, ids: str, offset: int, places: Sequence[int]) -> None:
        """Read a row at `offset` plus each place. Answers come in the order of asking."""
        base = self.row(ids) * self._context + offset
        self._wanted += [base + place for place in places]

    def run(self, forward: Forward, names: tuple[str, ...]) -> Outputs:
        rows, context = list(self._rows), self._context
        wanted = np.concatenate([np.array(self._wanted, np.int64), np.arange(len(rows)) * context])
        keys, answers = np.unique(wanted, return_inverse=True)
        owners, picks = np.divmod(keys, context)
        counts = np.bincount(owners)
        bounds, step, parts = offsets_of(counts), max(1, _CALL_TOKENS // context), []
        for first in range(0, len(rows), step):
            last = min(len(rows), first + step)
            packed = self._pack(rows[first:last], picks[bounds[first] : bounds[last]], counts[first:last])
            parts.append(forward(packed, names))
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in names}
        asked = answers[: self.asked]
        return {name: values[asked] if name in (LETTERS, GAPS) else values for name, values in outputs.items()}

    def _pack(self, rows: list[str], picks: Array, counts: Array) -> Rows:
        inputs = {CHARACTER_IDS: to_array("".join(rows)), WORD_IDS: to_array(self._words.of(rows)), PICKS: picks}
        return Rows(inputs, {LENGTH: lengths_of(rows), PICKS: counts})


def to_costs(logits: Array) -> Array:
    """Return negative log-probabilities, along the last axis."""
    costs = np.subtract(logits.max(-1, keepdims=True), logits, dtype=np.float64)
    costs += np.log(np.exp(-costs).sum(-1, keepdims=True))
    return costs


def cheapest(costs: Array, count: int) -> tuple[Array, Array]:
    """Return the columns of each row's `count` lowest costs in order, and those costs.

    On a tie, the lower column is first.
    """
    rows = np.arange(len(costs))[:, None]
    order = costs.argsort()[:, : count + 1]
    lowest = costs[rows, order]
    if (lowest[:, 1:] == lowest[:, :-1]).any():  # Only ties need the stable sort, which takes several times as long.
        order = costs.argsort(kind="stable")
    return order[:, :count], lowest[:, :count]
