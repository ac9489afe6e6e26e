"""What texts will cost, known before they run."""

from collections.abc import Iterable
from typing import NamedTuple

BYTES_PER_CHARACTER = 64
"""What a text takes in memory while it runs."""
_ESCAPED = bytes(range(32)) + b"\x7f\"'&<>\\"


class Estimate(NamedTuple):
    work: int
    """The characters that the network reads, counted each time that it reads them."""
    memory: int
    """The bytes in use while the texts run."""
    json: int
    """The most bytes in the results' rows, without ids and vectors."""
    html: int
    """The most bytes in the results' drawings, without their headings."""
    values: int = 0
    """The numbers in the results' vectors."""


def escaped_size(texts: Iterable[str]) -> int:
    """The most bytes that the texts take in JSON or HTML, where an escape has up to six."""
    encoded = "".join(texts).encode(errors="replace")
    return 6 * len(encoded) - 5 * len(encoded.translate(None, _ESCAPED))
