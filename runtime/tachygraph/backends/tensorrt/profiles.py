"""The shapes that an engine is built for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tachygraph_kernels.rows import BATCH, Port, Signature

_SHORTEST = 64
"""Rows up to this length share one profile."""
_USUAL_LENGTH = 128


class Profile(NamedTuple):
    """An optimization profile for up to `rows` rows of `length` items. Kernels are tuned for the `usual` shape."""

    rows: int
    length: int
    usual: tuple[int, int]

    def shapes(self, port: Port) -> tuple[list[int], list[int], list[int]]:
        """Return a tensor's minimum, optimum and maximum shapes."""
        return _shape(port, 1, 1), _shape(port, *self.usual), _shape(port, self.rows, self.length)


def _shape(port: Port, rows: int, length: int) -> list[int]:
    return [rows, *([] if port.axis == BATCH else [length]), *filter(None, [port.width])]


def max_rows(tokens: int) -> int:
    return max(1, 2 * tokens // _SHORTEST)


def profiles(signature: Signature, tokens: int) -> list[Profile]:
    """Make profiles that cover every batch of at most `tokens` padded tokens and `max_rows` rows, and any lone row.

    TensorRT reserves memory for a profile's largest shape. One profile for the most rows at the greatest length
    would need many times the budget; with lengths that halve, none needs more than twice.
    """
    length = signature.max_length
    found = []
    while True:
        shorter = length // 2 if length // 2 >= _SHORTEST else 0
        rows = min(max(1, tokens // (shorter + 1)), max_rows(tokens))
        found.append(Profile(rows, length, (min(max(1, tokens // length), rows), length)))
        if not shorter:
            break
        length = shorter
    single = Profile(1, signature.max_length, (1, min(_USUAL_LENGTH, signature.max_length)))
    return [single, *(each for each in reversed(found) if each.rows > 1)]


def choose(available: Sequence[Profile], rows: int, longest: Mapping[str, int]) -> int | None:
    """Return the index of the first profile that takes these rows. `longest` has their greatest length by axis."""
    length = max(longest.values())
    return next((index for index, each in enumerate(available) if rows <= each.rows and length <= each.length), None)
