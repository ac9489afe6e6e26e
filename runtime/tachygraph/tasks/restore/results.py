"""What `restore` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from tachygraph.formats.result import InRow, Result, Row


class Candidate(NamedTuple):
    """A reading of a whole lacuna."""

    text: str
    logprob: float
    fills: Annotated[tuple[str, ...], InRow()]
    """The letters that were put in place of each of its markers, in order."""


class Gap(NamedTuple):
    """A `[#]`: `lengths[k]` is the probability of k + 1 letters, and `beyond` that of more than the cap."""

    start: int
    lengths: tuple[float, ...]
    beyond: float


class Lacuna(NamedTuple):
    """A whitespace-delimited stretch with at least one marker. The best candidate is first."""

    start: int
    end: int
    candidates: tuple[Candidate, ...]
    gaps: tuple[Gap, ...]


class Letter(NamedTuple):
    text: str
    probability: float


class Position(NamedTuple):
    """The likeliest letters for the `[-]` at `start`, from one pass over the text as given."""

    start: int
    candidates: tuple[Letter, ...]


class Period(NamedTuple):
    """The years from `start` up to `end`."""

    start: int
    end: int
    probability: float


class Date(NamedTuple):
    periods: Annotated[tuple[Period, ...], InRow(distribution=list[float], periods=list[tuple[int, int]])]
    peak: float
    """The middle year of the likeliest period."""
    mean: float


class Region(NamedTuple):
    label: str
    distribution: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Restoration(Result):
    text: str
    """The input with the best candidate of each lacuna filled in."""
    lacunae: tuple[Lacuna, ...]
    positions: tuple[Position, ...]
    date: Date | None
    region: Region | None
    unknown_characters: tuple[str, ...]
    labels_assumed: bool = False
    """The checkpoint names neither its periods nor its regions, so these are tachygraph's assumption."""

    cited_items = "lacunae"

    def row(self) -> Row:
        date, region = self.date, self.region
        return {
            "text": self.text,
            "lacunae": [
                {
                    "start": lacuna.start,
                    "end": lacuna.end,
                    "candidates": [{"text": c.text, "logprob": c.logprob} for c in lacuna.candidates],
                    "gaps": [{**gap._asdict(), "lengths": list(gap.lengths)} for gap in lacuna.gaps],
                }
                for lacuna in self.lacunae
            ],
            "positions": [
                {"start": start, "candidates": [letter._asdict() for letter in letters]}
                for start, letters in self.positions
            ],
            "date": date
            and {
                "distribution": [period.probability for period in date.periods],
                "periods": [[period.start, period.end] for period in date.periods],
                "peak": date.peak,
                "mean": date.mean,
            },
            "region": region and {"label": region.label, "distribution": dict(region.distribution)},
            "unknown_characters": list(self.unknown_characters),
            "labels_assumed": self.labels_assumed,
        }
