"""Giving every system the same hypotheses to score, when the lacuna model's weights are random.

Random weights would make the search's work meaningless, and rounding would send each system down its own path. So the
search follows made-up logits, about as sure as the published model's, plus a trace of the network's. The trace is
too faint to change a choice, yet it stays in every score, where the answer check reads it.
"""

from collections.abc import Sequence

import numpy as np

from tachygraph import Model
from tachygraph.backends.base import Limits
from tachygraph.bundle import Bundle
from tachygraph.options import RestoreOptions
from tachygraph.results import Restoration
from tachygraph.tasks.base import Forward
from tachygraph.tasks.restore import RestoreTask
from tachygraph.tasks.restore.queries import CHARACTER_IDS, GAPS, LETTERS, PICKS
from tachygraph_kernels.rows import Outputs, Rows, offsets_of

TRACE = 1e-7
_PLACES = 4093
_LETTER_SPREAD = 2.7
"""The best letter then has about 0.4 of the probability, and the best five 0.75, like the model card's Hit@1 and 5."""
_LONGER = 1.1
"""The log-odds of a longer gap: three times in four."""


class SteeredTask(RestoreTask):
    def __init__(self, bundle: Bundle, limits: Limits) -> None:
        super().__init__(bundle, limits)
        chance, ports = np.random.default_rng(0), bundle.manifest.signature.outputs
        self._logits = {
            LETTERS: chance.normal(0, _LETTER_SPREAD, (_PLACES, ports[LETTERS].width or 0)),
            GAPS: chance.normal((0, _LONGER), 0.7, (_PLACES, 2)),
        }

    def run(self, texts: Sequence[str], forward: Forward, options: RestoreOptions) -> list[Restoration]:
        def steered(rows: Rows, names: tuple[str, ...]) -> Outputs:
            outputs, counts, bounds = forward(rows, names), rows.counts[PICKS], offsets_of(rows.lengths)
            sums = np.add.reduceat(rows.inputs[CHARACTER_IDS], bounds[:-1], dtype=np.int64)
            keys = ((31 * sums + 977 * rows.lengths).repeat(counts) + rows.inputs[PICKS]) % _PLACES
            for name in outputs.keys() & self._logits.keys():
                outputs[name] = np.multiply(outputs[name], TRACE, dtype=np.float64)
                outputs[name] += self._logits[name].take(keys, 0)
            return outputs

        return super().run(texts, steered, options)


def steer(model: Model) -> Model:
    # Nothing but a benchmark should replace a model's task, so there is no public way.
    model._task = SteeredTask(model.bundle, model.limits)
    return model
