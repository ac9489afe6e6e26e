"""CSV: one row for each find, and one for a document that has none."""

import codecs
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import repeat, zip_longest
from typing import Any

import numpy as np
import orjson

from tachygraph.formats.document import Document
from tachygraph.formats.read.base import Failure
from tachygraph.formats.read.line_rows import Run
from tachygraph.formats.write.base import Writer, row
from tachygraph.lines import split_lines
from tachygraph.results import Break, Linebreaks, Row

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
_FORMULA = re.compile(r"\0(?=[\t\r]|\s*[-=+@＝＋－＠])")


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
            return self._line_rows(document, result)
        fields = row(document, result)
        finds = list(self._finds(document, fields))
        if self._width and finds:
            vectors = np.ascontiguousarray(result.vectors)
            numbers = [orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode() for vector in vectors]
            return self._lines(fields, finds, ends=[f",{each}\n" for each in numbers])
        return self._lines(fields, finds or [{}])

    def failure(self, failure: Failure) -> bytes:
        return self._lines(failure._asdict(), [{}], ends=[_cell(failure.message) + "," * self._width + "\n"])

    def _line_rows(self, run: Run, result: Linebreaks) -> bytes:
        """The last line of a paragraph has no break, and so empty cells."""
        count = len(run.rows)
        found: Row = dict(zip(Break._fields, zip(*result.breaks, strict=True), strict=False))
        found |= {"id": run.ids[:count], "line": (), "text": run.text[:count], "next_text": run.text[1:]}
        columns = [_cells(list(found.get(name, ()))) for name in (*self._about, *self._columns)]
        return "".join(map(",".join, zip_longest(*columns, ["\n"] * count, fillvalue=""))).encode()

    def _lines(self, fields: Row, finds: list[Row], *, ends: list[str] | None = None) -> bytes:
        """Column by column, which is twice as fast as cell by cell. `ends` begin with the error's cell."""
        columns = [[_cell(fields.get(name))] * len(finds) for name in self._about]
        columns += [_cells(list(map(dict.get, finds, repeat(name)))) for name in self._columns]
        columns.append(ends or ["," * self._width + "\n"] * len(finds))
        return "".join(map(",".join, zip(*columns, strict=True))).encode()

    def _finds(self, document: Document, fields: Row) -> Iterator[Row]:
        task = self.bundle.manifest.task
        if self.scores:
            scores = fields.get("bits_per_character") or {}
            return ({"direction": way, "bits_per_character": bits} for way, bits in scores.items())
        if task == "linebreaks":
            return self._breaks(document, fields)
        if task == "restore":
            return _candidates(document.whole, fields)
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


def _cells(values: list[Any]) -> list[str]:
    kinds = set(map(type, values))
    if kinds and kinds <= {int, float}:
        return orjson.dumps(values)[1:-1].decode().split(",")
    return _quoted(values) if kinds == {str} else list(map(_cell, values))


def _cell(value: object) -> str:
    if type(value) is str:
        return _quoted([value])[0]
    return "" if value is None else str(value)


def _quoted(texts: list[str]) -> list[str]:
    """Text is always quoted, and gets an apostrophe before anything that a spreadsheet would take for a formula."""
    joined = "\0" + "\0".join(texts)
    if joined.count("\0") > len(texts):  # pandas would end the cell there
        return _quoted([text.replace("\0", "\u2400") for text in texts])
    joined = _FORMULA.sub("\0'", joined.replace('"', '""'))
    return (joined.replace("\0", '"\0"') + '"').split("\0")[1:]
