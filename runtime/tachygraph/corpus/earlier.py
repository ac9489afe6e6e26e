"""Earlier outputs that lie in a folder of inputs, and are no further documents."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tachygraph.corpus import ledger
from tachygraph.formats.read.inputs import READ_ERRORS, Input

log = logging.getLogger("tachygraph")

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_RESULTS = {
    "jsonl": re.compile(
        rf'\{{"id":(?:{_STRING}|[^,"]++),(?:"(?:entities|sections)":\[[^\n]*+(?<=\]\}})\n|"words":\[\{{"start":'
        rf'|"error":{_STRING},"path":|"path":{_STRING},"(?:tm|stream)":|"text":{_STRING},"(?:breaks|lacunae)":\[)'
        r'|\{[^\n]*,"nonbreaking_probability":[^,\n]*\}\n'.encode()
    ),
    "csv": re.compile(rb"\xef\xbb\xbfid,(?:path,tm,)?(?:start,end|line,text,next_text|direction),[a-z_,]+,error[,\n]"),
}
"""How our results begin. A file that the shell redirected, or that was moved, is in no ledger."""


def without_outputs(inputs: list[Input]) -> list[Input]:
    """Leave out the files in folders that are results of other inputs. A file that the user names is always read.

    Results that were made from files elsewhere stay, since one command may read what another wrote.
    """
    below = [each for each in inputs if each.folder]
    if not below:
        return inputs
    named = {Path(name).resolve() for name in {each.folder or each.path for each in inputs} if name}
    derived: dict[str, bool] = {}
    for folder in _folders(below):
        verdicts: dict[tuple[str, ...], bool] = {}
        for name, _, sources in ledger.read(ledger.in_cache(folder)) + ledger.read(folder / ledger.NAME):
            if (key := tuple(sources)) not in verdicts:
                paths = [(folder / source).resolve() for source in sources]
                verdicts[key] = any(path.exists() and not named.isdisjoint((path, *path.parents)) for path in paths)
            derived[os.path.normpath(folder / name)] = verdicts[key]

    def is_output(source: Input) -> bool:
        verdict = derived.get(os.path.normpath(source.path or "")) if derived else None
        return _looks_like_results(source) if verdict is None else verdict

    outputs = dict.fromkeys(each.name for each in below if is_output(each))
    if not outputs or len(outputs) == len(inputs):
        return inputs
    log.warning("left out %d earlier output(s), such as %s: name one to read it", len(outputs), next(iter(outputs)))
    return [each for each in inputs if each.name not in outputs]


def _folders(inputs: list[Input]) -> set[Path]:
    """Return every folder between a named one and its files."""

    def chain(top: str, inner: str) -> Iterator[Path]:
        return (Path(top, each) for each in (Path(inner), *Path(inner).parents))

    places = {(each.folder or "", each.relative.rpartition("/")[0]) for each in inputs}
    return {folder for place in places for folder in chain(*place)}


def _looks_like_results(source: Input) -> bool:
    if pattern := _RESULTS.get(source.kind):
        with suppress(*READ_ERRORS):  # reading it will say what is wrong
            return pattern.match(source.head(1 << 20)) is not None
    return False
