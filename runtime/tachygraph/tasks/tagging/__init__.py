"""What the token classifiers share. This module has their spans and labels, and registers no task."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

from tachygraph.formats.result import ROW_START, Row


class Span(NamedTuple):
    """A labelled stretch of the text. Offsets count code points."""

    start: int
    end: int
    label: str
    text: str
    score: float


class SpanColumns(NamedTuple):
    """One text's slice of the columns that hold the spans of a whole group, before they are made into objects."""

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


class LazySpans:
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


def span_rows(result: object) -> list[Row]:
    """Return the rows of a result's `LazySpans`."""
    held = result.__dict__["spans"]
    fields = held.fields() if isinstance(held, SpanColumns) else held
    return [{"start": a, "end": b, "label": label, "text": text, "score": p} for a, b, label, text, p in fields]


def split_label(label: str) -> tuple[str, str]:
    """Split "B-PLACE" into ("B", "PLACE"). A label with no prefix continues a span, as "I-" does."""
    return (label[0], label[2:]) if label[1:2] == "-" and label[0] in "BIESLU" else ("I", label)


def output_patterns(items: str) -> dict[str, str]:
    """Return the record's `output_patterns` for a row whose only field is the list of spans called `items`."""
    return {"jsonl": rf'{ROW_START}"{items}":\[[^\n]*+(?<=\]\}})\n', "csv": "start,end"}
