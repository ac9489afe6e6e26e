"""Rewriting a text while remembering where its characters came from."""

from bisect import bisect_right
from collections.abc import Callable, Iterable

Edit = tuple[int, int, str]
"""The start and end of a stretch of text, which may be empty, and what replaces it."""


class Rewritten:
    """`text` is `source` with some stretches replaced. The replacements are given in order."""

    __slots__ = ("_after", "_before", "text")

    def __init__(self, source: str, replacements: Iterable[Edit]) -> None:
        # Both lists alternate: where a copied stretch starts, and where a replaced one does.
        before, after = [0], [0]
        parts: list[str] = []
        read = written = 0
        for start, end, replacement in replacements:
            parts += source[read:start], replacement
            middle = written + start - read
            read, written = end, middle + len(replacement)
            before += start, end
            after += middle, written
        parts.append(source[read:])
        self.text = "".join(parts)
        self._before, self._after = before, after

    def source(self, position: int) -> tuple[int, int]:
        """Return the stretch of the source that gave this character.

        That is the character itself, or all that was replaced.
        """
        index = bisect_right(self._after, position) - 1
        if index % 2:
            return self._before[index], self._before[index + 1]
        start = self._before[index] + position - self._after[index]
        return start, start + 1

    def position(self, offset: int) -> int:
        """Map an offset in the source to one in `text`. An offset inside a replaced stretch goes to its end."""
        index = bisect_right(self._before, offset) - 1
        if index % 2:
            return self._after[index + (offset > self._before[index])]
        return self._after[index] + offset - self._before[index]


def splice(text: str, edits: Iterable[Edit], escape: Callable[[str], str] = str) -> str:
    """Apply edits, which are in order. `escape` is applied to the text between them."""
    parts: list[str] = []
    done = 0
    for start, end, replacement in edits:
        parts += escape(text[done:start]), replacement
        done = end
    return "".join([*parts, escape(text[done:])])
