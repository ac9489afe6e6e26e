"""Rows that each hold one printed line, as the authors of the line-break model write them.

A line is paired with the next one of the same `doc_id` and `ancestor_id`, which can be thousands of rows later. So a
first pass notes where an interrupted paragraph goes on, and the second streams the rows.
"""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import orjson

from tachygraph.errors import DocumentError
from tachygraph.formats.document import Document
from tachygraph.formats.read import records
from tachygraph.formats.read.base import LINE_FIELD, Failure, Item, ReadOptions, Record, default_id, find_field
from tachygraph.formats.read.inputs import READ_ERRORS, Input, describe

NEXT_FIELD, PROBABILITY_FIELD = "predicted_nonbreaking_next_line", "nonbreaking_probability"
_RUN_LINES = 256
_IN_MEMORY = 4 << 20


@dataclass(slots=True)
class Run(Document):
    """Adjacent rows of one paragraph. If the paragraph goes on, `text` and `ids` end with its next line."""

    rows: list[bytes] = field(default_factory=list)
    """Each as a JSON object without the fields that we add."""
    ids: list[Any] = field(default_factory=list)


def is_line(fields: dict[str, Any], options: ReadOptions) -> bool:
    if options.text_field is None:
        return bool(options.lines) or find_field(fields, LINE_FIELD) is not None
    return bool(options.lines) or options.text_field.casefold() == LINE_FIELD


def read(rows: Iterable[Record | Failure], source: Input, options: ReadOptions) -> Iterator[Item]:
    arrange = _in_row_order if options.in_row_order else _paragraphs
    runs = _runs(rows, source.name, options)
    if source.stream is None:
        following = _continuations(runs)
        yield from arrange(_runs(records.read(source, options), source.name, options), following, source.name)
    else:
        with SpooledTemporaryFile(_IN_MEMORY) as spool:
            following = _continuations(_record(runs, spool))
            yield from arrange(_replay(spool), following, source.name)


_Rows = tuple[Any, int, list[Any], list[str], list[bytes]]
"""The paragraph, the first row's line in the file, and the rows' ids, texts and JSON."""


def _runs(rows: Iterable[Record | Failure], name: str, options: ReadOptions) -> Iterator[_Rows | Failure]:
    id_field, text_field = options.id_field or "id", options.text_fields[0]
    run: _Rows | None = None
    try:
        for record in rows:
            if not isinstance(record, Failure):
                number, fields, raw = record
                identifier, text = fields.get(id_field), fields.get(text_field)
                paragraph = fields.get("doc_id"), fields.get("ancestor_id")
                try:
                    if type(identifier) is not str or not identifier or type(text) is not str or None in paragraph:
                        identifier, text, paragraph = _unusual(fields, default_id(name, number), options)
                    if raw is None or NEXT_FIELD in fields or PROBABILITY_FIELD in fields:
                        raw = orjson.dumps(
                            {k: v for k, v in fields.items() if k not in (NEXT_FIELD, PROBABILITY_FIELD)}
                        )
                except (DocumentError, orjson.JSONEncodeError) as error:
                    record = Failure(default_id(name, number), name, number, str(error))
                else:
                    if run is None or paragraph != run[0] or len(run[2]) == _RUN_LINES:
                        if run:
                            yield run
                        run = paragraph, number, [], [], []
                    run[2].append(identifier)
                    run[3].append(text)
                    run[4].append(raw)
                    continue
            if run:
                yield run
            yield record
            run = None
    except (DocumentError, *READ_ERRORS) as error:
        if run:
            yield run
        yield Failure(name, name, None, describe(error))
    else:
        if run:
            yield run


def _unusual(fields: dict[str, Any], default: str, options: ReadOptions) -> tuple[Any, str, Any]:
    def get(name: str) -> Any:
        return fields.get(find_field(fields, name) or name)

    text = next((value for name in options.text_fields if (value := get(name)) is not None), None)
    if not isinstance(text, str):
        raise DocumentError(f"the row needs a string in {options.text_fields[0]!r}")
    return records.row_id(fields, default, options), text, (get("doc_id"), get("ancestor_id"))


_Next = dict[int, tuple[Any, str]]
"""By a run's number, the id and text of the line that follows it."""


def _continuations(runs: Iterable[_Rows | Failure]) -> _Next:
    following: _Next = {}
    latest: dict[str, int] = {}
    key = ""
    for index, run in enumerate(runs):
        if isinstance(run, Failure):
            latest.pop(key, None)  # the bad row may be the next line, so the one after it must not take its place
        else:
            key = repr(run[0])
            if key in latest:
                following[latest[key]] = run[2][0], run[3][0]
            latest[key] = index
    return following


def _record(runs: Iterable[_Rows | Failure], spool: IO[bytes]) -> Iterator[_Rows | Failure]:
    for run in runs:
        pickle.dump(run, spool)
        yield run


def _replay(spool: IO[bytes]) -> Iterator[_Rows | Failure]:
    spool.seek(0)
    with suppress(EOFError):
        while True:
            yield pickle.load(spool)


def _in_row_order(runs: Iterable[_Rows | Failure], following: _Next, name: str) -> Iterator[Item]:
    for index, run in enumerate(runs):
        if isinstance(run, Failure):
            yield run
            continue
        _, number, ids, lines, rows = run
        if after := following.pop(index, None):
            ids.append(after[0])
            lines.append(after[1])
        yield Run(ids[0], lines, name, number, rows=rows, ids=ids)


def _paragraphs(runs: Iterable[_Rows | Failure], following: _Next, name: str) -> Iterator[Item]:
    """Whole paragraphs in the order in which they end, so a margin note comes before the text around it."""
    unfinished: dict[str, tuple[Any, int, list[str]]] = {}
    for index, run in enumerate(runs):
        if isinstance(run, Failure):
            yield run
            continue
        paragraph, number, ids, lines, _ = run
        identifier, number, whole = unfinished.setdefault(repr(paragraph), (ids[0], number, []))
        whole += lines
        if index not in following:
            del unfinished[repr(paragraph)]
            yield Document(identifier, whole, name, number)
