"""What the five tasks return. Offsets count code points in the caller's own text.

`row()` gives the fields of a JSON Lines row, without its id.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Row = dict[str, Any]


class Span(NamedTuple):
    start: int
    end: int
    label: str
    text: str
    score: float


def _span_rows(spans: tuple[Span, ...]) -> list[Row]:
    # A literal is three times as fast as _asdict(), which matters at a GPU's pace.
    return [{"start": a, "end": b, "label": label, "text": text, "score": p} for a, b, label, text, p in spans]


@dataclass(frozen=True, slots=True)
class Entities:
    entities: tuple[Span, ...]

    def row(self) -> Row:
        return {"entities": _span_rows(self.entities)}


@dataclass(frozen=True, slots=True)
class Sections:
    sections: tuple[Span, ...]

    def row(self) -> Row:
        return {"sections": _span_rows(self.sections)}


class Break(NamedTuple):
    """The boundary after `line`, counted from 1."""

    line: int
    nonbreaking: bool
    probability: float
    by: Literal["model", "hyphen"]


@dataclass(frozen=True, slots=True)
class Linebreaks:
    text: str
    """The input with its broken words rejoined."""
    breaks: tuple[Break, ...]

    def row(self) -> Row:
        return {"text": self.text, "breaks": [each._asdict() for each in self.breaks]}


class Candidate(NamedTuple):
    """A reading of a whole lacuna. `fills` holds the letters put in place of each of its markers, in order."""

    text: str
    logprob: float
    fills: tuple[str, ...]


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
    periods: tuple[Period, ...]
    peak: float
    """The middle year of the likeliest period."""
    mean: float


class Region(NamedTuple):
    label: str
    distribution: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Restoration:
    text: str
    """The input with the best candidate of each lacuna filled in."""
    lacunae: tuple[Lacuna, ...]
    positions: tuple[Position, ...]
    date: Date | None
    region: Region | None
    unknown_characters: tuple[str, ...]
    labels_assumed: bool = False
    """The checkpoint names neither its periods nor its regions, so these are tachygraph's assumption."""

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


class Word(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(frozen=True, slots=True)
class Embeddings:
    words: Sequence[Word]
    vectors: NDArray[np.float32] = field(compare=False, repr=False)
    """One row per word. `row()` leaves them out: each output carries them in its own way."""
    bits_per_character: Mapping[str, float] | None = None
    """By direction, when scoring was asked for."""

    def row(self) -> Row:
        row: Row = {"words": [{"start": start, "end": end, "text": text} for start, end, text in self.words]}
        if self.bits_per_character is not None:
            row["bits_per_character"] = dict(self.bits_per_character)
        return row


Result = Entities | Sections | Linebreaks | Restoration | Embeddings
