"""Synthetic logits, which make every system score the same hypotheses when the `restore` model has random weights.

With random weights, the beam search would do an unrealistic amount of work, and rounding would send each system down a
different path. So the search follows seeded logits that are about as confident as the published model's. The network's
own logits are scaled down and added: too little to change a choice, but enough for the answer check to read.
"""

from collections.abc import Sequence

import numpy as np

from tachygraph import Model
from tachygraph.backends.base import Backend, Limits, Settings
from tachygraph.bundle import Bundle
from tachygraph.task import Forward
from tachygraph.tasks.restore import RestoreOptions
from tachygraph.tasks.restore.queries import CHARACTER_IDS, GAPS, LETTERS, PICKS
from tachygraph.tasks.restore.results import Restoration
from tachygraph.tasks.restore.task import RestoreTask
from tachygraph_kernels.rows import Outputs, Rows, offsets_of

NETWORK_SCALE = 1e-7
"""The factor by which the network's own logits are multiplied before they are added to the synthetic ones."""
_TABLE_ROWS = 4093
_LETTER_SPREAD = 2.7
"""The logits' standard deviation. It gives the best letter 0.4 and the best five 0.75, like the card's Hit@1 and @5."""
_LONGER = 1.1
"""The log-odds that a gap is longer, which make it so three times in four."""


class SyntheticLogitsTask(RestoreTask):
    """The `restore` task, with logits that are looked up in a random table by a hash of each row and position."""

    def __init__(self, bundle: Bundle, limits: Limits) -> None:
        super().__init__(bundle, limits)
        rng, ports = np.random.default_rng(0), bundle.manifest.signature.outputs
        self._logits = {
            LETTERS: rng.normal(0, _LETTER_SPREAD, (_TABLE_ROWS, ports[LETTERS].width or 0)),
            GAPS: rng.normal((0, _LONGER), 0.7, (_TABLE_ROWS, 2)),
        }

    def run(self, texts: Sequence[str], forward: Forward, options: RestoreOptions) -> list[Restoration]:
        def synthetic_forward(rows: Rows, names: tuple[str, ...]) -> Outputs:
            outputs, counts, bounds = forward(rows, names), rows.counts[PICKS], offsets_of(rows.lengths)
            sums = np.add.reduceat(rows.inputs[CHARACTER_IDS], bounds[:-1], dtype=np.int64)
            keys = ((31 * sums + 977 * rows.lengths).repeat(counts) + rows.inputs[PICKS]) % _TABLE_ROWS
            for name in outputs.keys() & self._logits.keys():
                outputs[name] = np.multiply(outputs[name], NETWORK_SCALE, dtype=np.float64)
                outputs[name] += self._logits[name].take(keys, 0)
            return outputs

        return super().run(texts, synthetic_forward, options)


def build_model(bundle: Bundle, backend: Backend, settings: Settings, *, synthetic: bool) -> Model:
    """Return a `restore` model on an open backend. With `synthetic`, its search follows the synthetic logits."""
    # Wrapping the backend would not work: the batcher gathers outputs in FP32, which rounds the network's part away.
    return Model(bundle, backend, settings, task_type=SyntheticLogitsTask if synthetic else None)
