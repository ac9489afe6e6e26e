"""What the five tasks return. Offsets count code points in the caller's own text.

`row()` gives the fields of a JSON Lines row, without its id.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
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


class SpanColumns(NamedTuple):
    """One text's share of the spans of many, not yet made into objects."""

    text: str
    own: slice
    starts: list[int]
    ends: list[int]
    labels: list[str]
    scores: list[float]

    def fields(self) -> Iterator[tuple[int, int, str, str, float]]:
        text, own, starts, ends, labels, scores = self
        starts, ends = starts[own], ends[own]
        texts = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        return zip(starts, ends, labels[own], texts, scores[own], strict=True)

    def spans(self) -> tuple[Span, ...]:
        return tuple(map(tuple.__new__, repeat(Span), self.fields()))  # a third of the cost of Span(...)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return tuple, (self.spans(),)


class _Spans:
    """A field that reads as a tuple of spans. Given columns, it makes them on the first read; `row()` never does."""

    def __get__(self, result: object, owner: type | None = None) -> tuple[Span, ...]:
        if result is None:
            raise AttributeError  # tells the dataclass that the field has no default
        held = result.__dict__["spans"]
        if isinstance(held, SpanColumns):
            held = result.__dict__["spans"] = held.spans()
        return held

    def __set__(self, result: object, spans: tuple[Span, ...] | SpanColumns) -> None:
        result.__dict__["spans"] = spans


def _span_rows(result: object) -> list[Row]:
    held = result.__dict__["spans"]
    fields = held.fields() if isinstance(held, SpanColumns) else held
    return [{"start": a, "end": b, "label": label, "text": text, "score": p} for a, b, label, text, p in fields]


@dataclass(frozen=True)
class Entities:
    entities: _Spans = _Spans()

    def row(self) -> Row:
        return {"entities": _span_rows(self)}


@dataclass(frozen=True)
class Sections:
    sections: _Spans = _Spans()

    def row(self) -> Row:
        return {"sections": _span_rows(self)}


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
        breaks = [{"line": n, "nonbreaking": joins, "probability": p, "by": by} for n, joins, p, by in self.breaks]
        return {"text": self.text, "breaks": breaks}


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
