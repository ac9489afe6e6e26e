"""Earlier outputs that lie in a folder of inputs are recognised here, so that they are not read as documents."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from tachygraph.corpus import ledger
from tachygraph.formats.read.inputs import READ_ERRORS, Input
from tachygraph.formats.write import output_pattern
from tachygraph.tasks import TASKS

log = logging.getLogger("tachygraph")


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
    places = {(each.folder or "", each.relative.rpartition("/")[0]) for each in inputs}
    return {Path(top, each) for top, inner in places for each in (Path(inner), *Path(inner).parents)}


def _looks_like_results(source: Input) -> bool:
    """Tell whether a file begins as our results do. An output that was redirected or moved is in no ledger."""
    if pattern := output_pattern(TASKS.values(), source.kind):
        with suppress(*READ_ERRORS):  # The reader will report the error in the file's turn.
            return pattern.match(source.head(1 << 20)) is not None
    return False
