"""Find the names of the periods and regions in the repository, and fall back on defaults where it has none."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from tachygraph.tasks.restore.queries import DATE, REGION
from tachygraph_export.restore.original import HINTS

_REGIONS = ["Old East Slavic", "Church Slavonic", "Novgorod", "south-western"]
_FIRST_YEAR, _LAST_YEAR = 800, 1800


class Labels(NamedTuple):
    periods: list[tuple[int, int]]
    regions: list[str]
    assumed: bool


def find(sources: Iterable[Mapping[str, Any]], *, periods: int, regions: int) -> Labels:
    """Search `sources` for the labels of a model that predicts `periods` periods and `regions` regions.

    The sources are the config, the other JSON files and the modules' constants.
    """
    entries = [entry for source in sources for entry in _walk(source, "")]
    dated = [(key, value) for key, value in entries if re.search(f"(?<![a-z])({HINTS[DATE]}|bin)", key)]
    years = next(filter(None, (_periods(value, periods) for _, value in dated)), None) or _steps(dated, periods)
    placed = (_ordered(value) for key, value in entries if re.search(f"(?<![a-z])({HINTS[REGION]})", key))
    names = next(
        (each for each in placed if all(isinstance(x, str) for x in each) and len({*each}) == len(each) == regions),
        None,
    )
    bounds = [_FIRST_YEAR + (_LAST_YEAR - _FIRST_YEAR) * index // periods for index in range(periods + 1)]
    usual = _REGIONS if regions == len(_REGIONS) else [f"region {index + 1}" for index in range(regions)]
    return Labels(years or list(pairwise(bounds)), names or usual, not (years and names))


def _walk(source: Mapping[Any, Any], path: str) -> Iterator[tuple[str, Any]]:
    for key, value in source.items():
        if isinstance(key, str) and not key.startswith("__"):
            yield f"{path}.{key}".lower(), value
            if isinstance(value, dict) and len(value) < 100 and path.count(".") < 2:
                yield from _walk(value, f"{path}.{key}")


def _ordered(value: Any) -> list[Any]:
    """Return the items of a list, or the ordered items of a mapping to or from the numbers 0, 1, 2 and so on."""
    if isinstance(value, dict):
        for numbered in ({str(k): v for k, v in value.items()}, {str(v): k for k, v in value.items()}):
            if numbered.keys() == set(map(str, range(len(value)))):
                return [numbered[str(index)] for index in range(len(value))]
    return list(value) if isinstance(value, list | tuple) else []


def _periods(value: Any, count: int) -> list[tuple[int, int]] | None:
    """Read `count` periods from bin edges, pairs, or labels such as "800-849". Each ends where the next begins."""
    items = [[int(year) for year in re.findall(r"(?<![.\d])\d{3,4}\b", str(item))] for item in _ordered(value)]
    if len(items) == count + 1 and all(len(item) == 1 for item in items):
        bounds = [item[0] for item in items]
    elif len(items) == count and all(len(item) == 2 for item in items):
        bounds = [*(item[0] for item in items), items[-1][1] + items[1][0] - items[0][1]]
    else:
        return None
    return list(pairwise(bounds)) if bounds == sorted(set(bounds)) else None


def _steps(entries: list[tuple[str, Any]], count: int) -> list[tuple[int, int]] | None:
    """Derive `count` periods from a first year and a bin width, if `entries` has both."""

    def number(pattern: str, low: int, high: int) -> int | None:
        return next((v for key, v in entries if re.search(pattern, key) and type(v) is int and low <= v <= high), None)

    first, width = number("start|min|first", 100, 2000), number("bin_?(size|width|years)|step", 5, 500)
    return list(pairwise(range(first, first + (count + 1) * width, width))) if first and width else None
