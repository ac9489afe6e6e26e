"""Editors' signs for damaged text, turned into the markers that `restore` reads."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tachygraph.errors import DocumentError
from tachygraph.formats.offsets import Edit, Rewritten
from tachygraph.tasks.restore.alphabet import GAP, MASK
from tachygraph.tasks.restore.results import Lacuna, Restoration

_OPENERS, _CLOSERS = "[(", "])"
_DASH = "[-\u2010\u2011\u2212]"
_SIGN = re.compile(
    rf"""(?P<marker> \[[-\#]\] | \[UNK\] )
      | (?P<letter> {_DASH} )
      | (?P<gap> (?: … | \.{{3,}} | \[GAP\] )+
          # A word processor makes one long dash of two or three short ones. Between spaces it is punctuation.
          | (?<=\S) [–—]+ | [–—]+ (?=\S) )
      | (?P<error> \{{ [^{{}}]* \}} )
      | (?P<bracket> [][(){{}}] )""",
    re.VERBOSE,
)
_PLAIN_SIGN = re.compile(
    rf"… | \.\.\. | {_DASH}{{2}} | \[ (?! [-\#]\] | UNK\] | GAP\] ) [^][]+ \] | \( [^()]+ \) | \{{ [^{{}}]+ \}}",
    re.VERBOSE,
)
_WHITESPACE = re.compile(r"\s")


def check(text: str) -> None:
    """Refuse a text with editors' signs, which the model would take for letters."""
    if sign := _PLAIN_SIGN.search(text):
        raise DocumentError(
            f"the text has an editor's sign, {sign[0][:20]!r} at character {sign.start()}: to read such signs, "
            'use --notation editorial, or "notation": "editorial" in a request. '
            f'If only {MASK} and {GAP} mark losses, the notation is "model"'
        )


class Edited(Rewritten):
    """An editor's text with its signs turned into markers. With `mask`, each character in brackets becomes `[-]`."""

    def __init__(self, original: str, *, mask: bool = False) -> None:
        super().__init__(original, _replacements(original, mask))
        self._original = original

    def locate(self, result: Restoration) -> Restoration:
        """Return the result for `text`, with every offset counted in the original."""
        return replace(
            result,
            lacunae=tuple(map(self._lacuna, result.lacunae)),
            positions=tuple(each._replace(start=self.source(each.start)[0]) for each in result.positions),
        )

    def _lacuna(self, lacuna: Lacuna) -> Lacuna:
        """Locate a lacuna in the original, with the brackets around it."""
        original, start, end = self._original, self.source(lacuna.start)[0], self.source(lacuna.end - 1)[1]
        while start and original[start - 1] in _OPENERS:
            start -= 1
        while end < len(original) and original[end] in _CLOSERS:
            end += 1
        gaps = tuple(gap._replace(start=self.source(gap.start)[0]) for gap in lacuna.gaps)
        return lacuna._replace(start=start, end=end, gaps=gaps)


def _replacements(text: str, mask: bool) -> Iterator[Edit]:
    opened: list[int] = []
    done, after_gap = 0, False
    for sign in _SIGN.finditer(text):
        start, end = sign.span()
        if start > done:
            after_gap = False
            if mask and opened:
                yield from ((at, at + 1, MASK) for at in range(done, start))
        done = end
        if sign.lastgroup == "gap" or sign[0] == GAP:
            # Two losses of unknown length side by side, as in `…(…)`, are one.
            yield start, end, "" if after_gap else GAP
            after_gap = True
        elif sign.lastgroup in ("letter", "marker"):
            yield start, end, MASK if sign.lastgroup == "letter" else sign[0]
            after_gap = False
        else:
            if sign[0] in ("{", "}"):
                raise DocumentError(
                    f"the brace at character {start} has no partner, so it is unclear what to leave out"
                )
            if sign[0] in _OPENERS:
                opened.append(start)
            elif sign[0] in _CLOSERS and opened:
                opened.pop()
            elif (
                sign.lastgroup == "error" and (not start or text[start - 1].isspace()) and _WHITESPACE.match(text, end)
            ):
                done = end = end + 1  # A whole word goes, and one of its spaces with it.
            yield start, end, ""
    if mask and opened:
        raise DocumentError(f"the bracket at character {opened[0]} is never closed, so it is unclear what to mask")
