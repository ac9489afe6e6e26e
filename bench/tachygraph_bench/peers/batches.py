"""The dtypes and the length-sorted batches of the tuned peers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch

from tachygraph.backends.base import Limits
from tachygraph.batcher import cut
from tachygraph_bench.plugin import Setup
from tachygraph_kernels.rows import Array

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
# On a GPU, launching one more batch from Python costs as much as some thousands of padded tokens.
_GPU = Limits(tokens=65536, rows=4096, overhead=4096)
_CPU = Limits(tokens=2048, rows=2048, overhead=32)
# Small batches keep every stream busy to the end of a pass, and are still large enough for one core's matmuls.
_STREAM = Limits(tokens=512, rows=512, overhead=32)

_pool = cache(ThreadPoolExecutor)


def batches(lengths: Sequence[int] | Array, setup: Setup, streams: int = 1) -> list[Array]:
    """Return the row indices of each batch, longest first, cut as tachygraph cuts them for a backend that pads."""
    return list(cut(np.asarray(lengths, np.int64), _GPU if setup.gpu else _CPU if streams == 1 else _STREAM))


def map_concurrently(function: Callable[[Any], Any], items: Iterable[Any], streams: int) -> Iterator[Any]:
    """Map `function` over the items in order, with `streams` calls running at once."""
    return map(function, items) if streams == 1 else _pool(streams).map(function, items)
