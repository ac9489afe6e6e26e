"""The limits that keep the work on one XML file within 2 GB of memory, from parsing to the annotated copy."""

from tachygraph.errors import DocumentError

LIMITS = {"bytes": 80_000_000, "elements": 1_000_000, "attributes": 5_000_000, "documents": 250_000}
"""Any one of these, or of the characters below, takes all the memory, so a file's shares of them are added up."""
MAX_CHARACTERS = 4_000_000
"""In the worst case every second character is an entity."""
MAX_LINE_CHARACTERS = 40_000_000
"""A task that reads by line has results that grow with the lines, and those are counted as elements."""
_SMALL = 1 << 17
"""The markup of a shorter file is not worth counting."""


class Budget:
    def __init__(self, *, by_line: bool) -> None:
        characters = MAX_LINE_CHARACTERS if by_line else MAX_CHARACTERS
        self._limits = LIMITS | {"characters": characters}
        self._used = dict.fromkeys(self._limits, 0)
        self._share = 0.0

    def spend(self, kind: str, amount: int) -> None:
        self._used[kind] += amount
        self._share += amount / self._limits[kind]
        if self._share > 1:
            shares = ", ".join(
                f"{used:,} {name} ({used / self._limits[name]:.0%} of {self._limits[name]:,})"
                for name, used in self._used.items()
                if used >= self._limits[name] / 100
            )
            raise DocumentError(f"the XML is past the limit for one file, with at least {shares}: divide it")

    def spend_on_markup(self, text: str) -> None:
        """Count the markup before it is parsed. A reference or a CRLF takes about as much memory as an attribute."""
        if len(text) > _SMALL:
            self.spend("elements", text.count("<") - text.count("</"))
            self.spend("attributes", sum(map(text.count, "=&\r")))
