"""Rows that can be cited and joined: each find with its place in the edition."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from tachygraph.formats.document import Document, Origin, Place
from tachygraph.lines import rejoin
from tachygraph.results import Linebreaks, Restoration, Result, Row

_NOWHERE: Place = (None, None, None)


def is_edition(document: Document) -> bool:
    """Whether the document comes from a file that can take our markup."""
    return document.origin is not None and not document.origin.page_file


def settle(document: Document, result: Result) -> Result:
    """Where editors said whether a word runs on, the rejoined text follows them. `breaks` stay the model's."""
    decided = document.origin.decided if document.origin else None
    if not decided or not isinstance(result, Linebreaks):
        return result
    says = {line: value == "no" for line, value in decided.items() if value in ("yes", "no")}
    breaks = (each._replace(nonbreaking=says.get(each.line, each.nonbreaking)) for each in result.breaks)
    return replace(result, text=rejoin(document.text, breaks))


def row(document: Document, result: Result) -> Row:
    found, text = result.row(), document.text
    head: Row = {"id": document.id, "path": document.path, **(document.fields or {})}
    origin = document.origin or Origin([], [])
    if isinstance(result, Linebreaks):
        for each in found["breaks"]:
            each["page"], each["textpart"], each["next_line"] = _place(origin, each["line"])
            each["editor"] = origin.decided.get(each["line"])
        return {**head, "lines": text, **found}
    for key in ("entities", "sections", "lacunae"):
        for each in found.get(key, ()):
            start, end = each["start"], each["end"]
            each["page"], each["textpart"], each["line"] = _place(origin, start)
            each["supplied"] = _touches(origin.supplied, start, end)
            each["deleted"] = _touches(origin.deleted, start, end)
    return {**head, "source_text" if isinstance(result, Restoration) else "text": text, **found}


def _place(origin: Origin, position: int) -> Place:
    index = bisect_right(origin.starts, position)
    return origin.places[index - 1] if index else _NOWHERE


def _touches(edges: Sequence[int], start: int, end: int) -> bool:
    index = bisect_right(edges, start)
    return bool(index % 2) or (index < len(edges) and edges[index] < end)
