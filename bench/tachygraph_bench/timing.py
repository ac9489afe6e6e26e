"""Timing within a budget."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from tachygraph_bench.corpus import characters

_FIRST_PILOT = 256
"""Characters."""
_MAX_RUNS = 1000


def repeat(call: Callable[[], object], seconds: float, *, least: int, before: Callable[[], object]) -> list[float]:
    """The time of each call: at least `least` of them, and as many more as fit."""
    times: list[float] = []
    deadline = perf_counter() + seconds
    while len(times) < least or (len(times) < _MAX_RUNS and perf_counter() + times[-1] <= deadline):
        before()
        began = perf_counter()
        call()
        times.append(perf_counter() - began)
    return times


def percentiles(times: Sequence[float]) -> dict[str, Any]:
    p50, p99 = np.percentile(times, [50, 99]) * 1000
    return {"p50_ms": float(f"{p50:.5g}"), "p99_ms": float(f"{p99:.5g}"), "runs": len(times)}


def sample(texts: Sequence[Any], size: float) -> list[Any]:
    """The first texts up to `size` characters, passing over those that are too long for what is left. At least one."""
    taken, left = [], size
    for text in texts:
        if characters(text) <= left:
            taken.append(text)
            left -= characters(text)
        elif left < size / 20:
            break
    return taken or [min(texts, key=characters)]


def fit(texts: Sequence[Any], time: Callable[[list[Any]], float], seconds: float) -> list[Any]:
    """The sample that takes about `seconds`, found by timing larger and larger ones."""
    size = float(_FIRST_PILOT)
    while True:
        taken = sample(texts, size)
        elapsed = max(time(taken), 1e-6)
        if len(taken) == len(texts) and elapsed <= seconds:
            return taken
        if elapsed >= seconds / 4:
            return sample(texts, sum(map(characters, taken)) * seconds / elapsed)
        size *= min(8, seconds / 2 / elapsed)
