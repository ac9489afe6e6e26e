"""CSV: one row for each find, and one for a document that has none."""

import codecs
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.read.line_rows import Run
from tachygraph.formats.write.base import Writer, row, whole
from tachygraph.lines import split_lines
from tachygraph.results import Row

_SPANS = ("start", "end", "label", "text", "score")
_PLACES = ("page", "textpart", "line", "supplied", "deleted")
_DATING = ("date_peak", "date_mean", "region", "region_probability", "labels_assumed")
_COLUMNS = {
    "sections": _SPANS,
    "entities": _SPANS,
    "linebreaks": ("line", "text", "next_text", "nonbreaking", "probability", "by"),
    "restore": ("start", "end", "text", "rank", "candidate", "logprob", *_DATING),
    "embed": ("start", "end", "text"),
}
_CITATIONS = {"linebreaks": ("page", "textpart", "next_line", "editor"), "embed": ()}
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")


class CsvWriter(Writer):
    offsets = True

    @cached_property
    def _columns(self) -> tuple[str, ...]:
        """Those of one find."""
        task = self.bundle.manifest.task
        if self.scores:
            return "direction", "bits_per_character"
        return _COLUMNS[task] + (_CITATIONS.get(task, _PLACES) if self.cited else ())

    @cached_property
    def _about(self) -> tuple[str, ...]:
        return ("id", "path", "tm") if self.cited else ("id",)

    @cached_property
    def _width(self) -> int:
        return self.width if self.vectors else 0

    def head(self) -> bytes:
        # Without the mark, Excel reads the file in the system's legacy encoding.
        names = (*self._about, *self._columns, "error", *(f"v{index}" for index in range(self._width)))
        return codecs.BOM_UTF8 + ",".join(names).encode() + b"\n"

    def document(self, document: Document, result: Any) -> bytes:
        if type(document) is Run:
            finds = {each["line"]: each for each in self._breaks(document, result.row())}
            rows = (finds.get(index + 1, {"text": document.text[index]}) for index in range(len(document.rows)))
            return b"".join(
                self._lines({"id": name}, [find | {"line": None}])
                for name, find in zip(document.ids, rows, strict=False)
            )
        fields = row(document, result)
        found = list(self._finds(document, fields))
        if self._width and found:
            vectors = np.ascontiguousarray(result.vectors)
            numbers = [orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode() for vector in vectors]
            return self._lines(fields, found, [f",,{each}" for each in numbers])
        return self._lines(fields, found or [{}])

    def failure(self, failure: Failure) -> bytes:
        return self._lines(failure._asdict(), [{}], [f",{_cell(failure.message)}" + "," * self._width])

    def _lines(self, fields: Row, finds: list[Row], ends: list[str] | None = None) -> bytes:
        about, columns = ",".join([_cell(fields.get(name)) for name in self._about]), self._columns
        lines = [
            f"{about},{','.join(map(_cell, map(find.get, columns)))}{end}\n"
            for find, end in zip(finds, ends or ["," * (1 + self._width)] * len(finds), strict=True)
        ]
        return "".join(lines).encode()

    def _finds(self, document: Document, fields: Row) -> Iterator[Row]:
        task = self.bundle.manifest.task
        if self.scores:
            scores = fields.get("bits_per_character") or {}
            return ({"direction": way, "bits_per_character": bits} for way, bits in scores.items())
        if task == "linebreaks":
            return self._breaks(document, fields)
        if task == "restore":
            return _candidates(whole(document), fields)
        return iter(fields["words" if task == "embed" else task])

    @staticmethod
    def _breaks(document: Document, fields: Row) -> Iterator[Row]:
        lines = split_lines(document.text)
        for each in fields["breaks"]:
            yield {**each, "text": lines[each["line"] - 1], "next_text": lines[each["line"]]}


def _candidates(text: str, fields: Row) -> Iterator[Row]:
    dating = {"labels_assumed": fields["labels_assumed"]}
    if date := fields["date"]:
        dating |= {"date_peak": date["peak"], "date_mean": date["mean"]}
    if region := fields["region"]:
        dating |= {"region": region["label"], "region_probability": region["distribution"][region["label"]]}
    if not fields["lacunae"]:
        yield dating
    for lacuna in fields["lacunae"]:
        about = {**lacuna, **dating, "text": text[lacuna["start"] : lacuna["end"]]}
        for rank, candidate in enumerate(lacuna["candidates"], 1):
            yield {**about, "rank": rank, "candidate": candidate["text"], "logprob": candidate["logprob"]}
        if not lacuna["candidates"]:
            yield about


def _cell(value: object) -> str:
    """Text is always quoted, and gets an apostrophe before anything that a spreadsheet would take for a formula."""
    if type(value) is not str:
        return "" if value is None else str(value)
    text = value.replace('"', '""').replace("\0", "\u2400")  # pandas ends a cell at a NUL
    return f'"\'{text}"' if _FORMULA.match(text) else f'"{text}"'
