"""Length-sorted batches for the tuned peers."""

from collections.abc import Iterator, Sequence

import numpy as np

from tachygraph.backends.base import Limits
from tachygraph.batcher import cut
from tachygraph_bench.plugin import Setup
from tachygraph_kernels.rows import Array

# On a GPU, launching one more batch from Python costs as much as some thousands of padded tokens.
_GPU = Limits(tokens=65536, rows=4096, overhead=4096)
_CPU = Limits(tokens=2048, rows=2048, overhead=32)


def batches(lengths: Sequence[int] | Array, setup: Setup) -> Iterator[Array]:
    """The rows of each batch, longest first, cut as our own batcher cuts them for a backend that pads."""
    return cut(np.asarray(lengths, np.int64), _GPU if setup.gpu else _CPU)
