"""Documents from PAGE and ALTO files, and their main text joined from page to page."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import PurePath
from typing import TypeVar

from tachygraph.formats.document import Document, Origin
from tachygraph.formats.xml.budget import MAX_CHARACTERS, Budget
from tachygraph.formats.xml.layout import FURNITURE, HEADING, INITIAL, MAIN, NOTE, Line
from tachygraph.lines import final_hyphen, stem
from tachygraph.spec import TaskSpec, XmlInput

MAX_BOOK = MAX_CHARACTERS
"""At most this many characters are held while pages are joined. A longer book goes on in a new document."""

_NUMBER = re.compile(r"(\d{1,18})([rv](?![a-z]))?")

T = TypeVar("T")


def documents(found: Iterable[Line], rules: XmlInput, path: str, budget: Budget) -> list[Document]:
    """Return the main text, and then each margin note. A task that reads by line gets each heading apart."""
    lines = []
    for line in found:
        if words := " ".join(line.text.split()):
            budget.spend("characters", len(words))
            if line.id is None:  # The line may be a part of a region's text, and so not counted yet.
                budget.spend("elements", 1)
            lines.append(line._replace(text=words))
    lines = _with_initials(lines)
    main = [line for line in lines if line.role in (MAIN, HEADING)]
    if not rules.by_line:
        main = [line._replace(role=MAIN) for line in main]
    runs = [list(run) for _, run in groupby(main, lambda line: line.role == HEADING and [line.region])] or [[]]
    asides = (line for line in lines if line.role not in (MAIN, HEADING))
    groups = runs + [list(run) for _, run in groupby(asides, lambda line: line.region)]
    budget.spend("documents", len(groups))
    name, made = PurePath(path).name, []
    for number, group in enumerate(groups):
        role = group[0].role if group else MAIN
        places = [
            (f"{name}#{line.page}" if line.page else name, line.region.get("id") or line.region.get("ID"), line.id)
            for line in group
        ]
        text, starts = _join([line.text for line in group], rules)
        origin = Origin(starts, list(places), page_file=True)
        origin.opens_page, origin.closes_page = role == MAIN and not number, role == MAIN and number == len(runs) - 1
        source_line = group[0].region.sourceline if group else None
        identifier = f"{path}#{number + 1}" if len(groups) > 1 else path
        made.append(Document(identifier, text, path, source_line, {"stream": role, "paths": [path]}, origin))
    return made


def _with_initials(lines: list[Line]) -> list[Line]:
    """Drop running heads, numbers and catchwords, and put a drop capital before the line that follows it."""
    kept: list[Line] = []
    for line in lines:
        if kept and kept[-1].role == INITIAL and line.role in (MAIN, HEADING):
            kept[-1] = line._replace(text=kept[-1].text + line.text)
        elif line.role != FURNITURE:
            kept.append(line)
    return [line._replace(role=NOTE) if line.role == INITIAL else line for line in kept]


def _join(lines: list[str], rules: XmlInput) -> tuple[str | list[str], list[int]]:
    """Return the text for a task, and where each of the lines starts in it."""
    if rules.by_line:
        return lines, list(range(len(lines)))
    parts, starts, size = [], [], 0
    for number, line in enumerate(lines, 1):
        if number < len(lines):
            line = stem(line) if rules.join_lines and final_hyphen(line) is not None else line + "\n"
        parts.append(line)
        starts.append(size)
        size += len(line)
    return "".join(parts), starts


def follows(before: str, after: str) -> bool:
    """Say whether two files are consecutive pages.

    Their names must be alike but for numbers that go up by one, or from recto to verso.
    """
    first, second = PurePath(before), PurePath(after)
    old, new = _NUMBER.split(first.name.lower()), _NUMBER.split(second.name.lower())
    if first.parent != second.parent or old[::3] != new[::3]:
        return False
    steps = []
    for number, side, next_number, next_side in zip(old[1::3], old[2::3], new[1::3], new[2::3], strict=True):
        step = int(next_number) - int(number), side, next_side
        if step not in ((0, None, None), (0, "r", "r"), (0, "v", "v")):
            steps.append(step in ((1, None, None), (0, "r", "v"), (1, "v", "r")))
    # Transkribus puts its own page count, as in 0001_, before the image's name.
    rising = all(int(a) <= int(b) for a, b in zip(old[1::3], new[1::3], strict=True))
    counted = re.match(r"0\d{3}_", first.name) and int(new[1]) == int(old[1]) + 1 and rising
    return bool(counted or (steps and all(steps)))


def join_pages(items: Iterable[Document | T], spec: TaskSpec) -> Iterator[Document | T]:
    """Make one document of main text that runs through consecutive page files. Other items pass through."""
    rules = spec.xml
    pages: list[Document] = []
    asides: list[Document] = []
    size = 0
    for item in items:
        origin = item.origin if isinstance(item, Document) and rules.join_lines else None
        if not isinstance(item, Document) or origin is None or not origin.page_file:
            yield from _book(pages, asides, rules)
            yield item
            continue
        own = 1 + len(item.whole)
        size += own
        if pages and item.path == pages[-1].path and not origin.opens_page:
            asides.append(item)
            continue
        if pages and not (origin.opens_page and size <= MAX_BOOK and follows(pages[-1].path or "", item.path or "")):
            yield from _book(pages, asides, rules)
        size = size if pages else own
        pages.append(item)
        if not origin.closes_page:
            yield from _book(pages, asides, rules)
    yield from _book(pages, asides, rules)


def _book(pages: list[Document], asides: list[Document], rules: XmlInput) -> list[Document]:
    """Return the joined pages and their margin notes, and empty both lists."""
    made = pages[:1] + asides
    if len(pages) > 1:
        filled = [(page.text, page.origin) for page in pages if page.text and page.origin]
        text: str | list[str]
        if rules.by_line:
            text, starts = _join([line for lines, _ in filled for line in lines], rules)
        else:
            text, firsts = _join([str(each) for each, _ in filled], rules)
            starts = [first + at for first, (_, origin) in zip(firsts, filled, strict=True) for at in origin.starts]
        origin = Origin(starts, [place for _, each in filled for place in each.places], page_file=True)
        fields = {"stream": MAIN, "paths": [page.path for page in pages]}
        made[0] = replace(pages[0], text=text, fields=fields, origin=origin)
    pages.clear()
    asides.clear()
    return made
