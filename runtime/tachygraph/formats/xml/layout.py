"""PAGE and ALTO: a page's lines in reading order, each with its role."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tachygraph.formats.xml.source import Element, local, number

MAIN, HEADING, MARGIN, NOTE, INITIAL, FURNITURE = "main", "heading", "margin", "note", "initial", "furniture"

# PAGE's region types, Transkribus' structure tags and SegmOnto's zones, in lower case without punctuation.
_NAMES = {
    HEADING: "heading headingline title headline",
    MARGIN: "marginalia margin margintext marginal leftmargin rightmargin",
    NOTE: "footnote footnotecontinued endnote caption floating interlinear interlinearline "
    "graphic illustration seal music musicline",
    INITIAL: "dropcapital dropcapitalline initial",
    FURNITURE: "header footer pagenumber signaturemark catchword runningtitle runninghead "
    "numbering quiremarks stamp digitizationartefact topmargin bottommargin",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_STRUCTURE = re.compile(r"structure\s*\{[^{}]*?type:([^;}]*)")
_INDEX = re.compile(r"readingOrder\s*\{\s*index:\s*(\d{1,9})")
_NOT_LETTERS = re.compile(r"[:#].*|[^a-z]")


class Line(NamedTuple):
    text: str
    role: str
    region: Element
    id: str | None
    page: str | None = None
    """The name of the page, if one file has several."""


def _role(*labels: str | None) -> str | None:
    for label in labels:
        if label and (role := _ROLES.get(_NOT_LETTERS.sub("", label.lower()).removesuffix("zone"))):
            return role
    return None


def _line_role(region: str | None, line: str | None) -> str:
    """A line's own role counts in main text; a heading in the margin stays in the margin."""
    if region in (None, HEADING) or line == FURNITURE:
        return line or region or MAIN
    return region or MAIN


def _by_index(elements: list[Element]) -> list[Element]:
    """Sort elements by `@index` or Transkribus' `readingOrder`, if all have one."""
    indices = []
    for element in elements:
        custom = _INDEX.search(element.get("custom", ""))
        if (index := number(element.get("index") or (custom and custom[1]))) is None:
            return elements
        indices.append(index)
    return [elements[at] for at in sorted(range(len(elements)), key=indices.__getitem__)]


def _ranks(names: Iterable[str]) -> dict[str, int]:
    return {name: rank for rank, name in enumerate(dict.fromkeys(names))}


def _in_order(regions: list[Element], ranks: dict[str, int], key: str) -> list[Element]:
    """A region that the order doesn't name goes with the nearest one around it that is named, or else last."""

    def rank(region: Element) -> int:
        while region is not None and region.get(key) not in ranks:
            region = region.getparent()
        return len(ranks) if region is None else ranks[region.get(key)]

    return sorted(regions, key=rank) if ranks else regions


def page_lines(root: Element) -> Iterator[Line]:
    for page in root.iterchildren("{*}Page"):
        regions = _by_index(list(page.iter("{*}TextRegion", "{*}TableCell")))
        order = _ranks(name for top in page.iterchildren("{*}ReadingOrder") for name in _page_order(top))
        for region in _in_order(regions, order, "id"):
            role = _page_role(region)
            lines = _by_index(list(region.iterchildren("{*}TextLine")))
            texts = [_page_text(line) for line in lines]
            if any(texts):
                for line, text in zip(lines, texts, strict=True):
                    yield Line(text, _line_role(role, _page_role(line)), region, line.get("id"))
            elif region.find("{*}TextRegion") is None:  # Only the region as a whole was transcribed.
                yield from (Line(text, role or MAIN, region, None) for text in _unicode(region).split("\n"))


def _page_order(group: Element) -> Iterator[str]:
    if name := group.get("regionRef"):
        yield name
    for child in _by_index([each for each in group if local(each.tag) not in ("UserDefined", "Labels")]):
        yield from _page_order(child)


def _page_role(element: Element) -> str | None:
    structure = _STRUCTURE.search(element.get("custom", ""))
    return _role(element.get("type"), structure and structure[1])


def _page_text(line: Element) -> str:
    return _unicode(line).strip() or " ".join(map(_unicode, _by_index(list(line.iterchildren("{*}Word"))))).strip()


def _unicode(element: Element) -> str:
    for reading in _by_index(list(element.iterchildren("{*}TextEquiv")))[:1]:
        for text in reading.iterchildren("{*}Unicode"):
            return text.text or ""
    return ""


def alto_lines(root: Element) -> Iterator[Line]:
    labels = {tag.get("ID"): tag.get("LABEL") for tags in root.iterchildren("{*}Tags") for tag in tags}
    references = (each for top in root.iterchildren("{*}ReadingOrder") for each in top.iter("{*}ElementRef"))
    order = _ranks(name for each in references for name in each.get("REF", "").split())

    def role(element: Element) -> str | None:
        return _role(*map(labels.get, element.get("TAGREFS", "").split()), element.get("TYPE"), local(element.tag))

    pages = list(root.iter("{*}Page"))
    for count, page in enumerate(pages, 1):
        name = page.get("PHYSICAL_IMG_NR") or str(count) if len(pages) > 1 else None
        blocks = list(page.iter("{*}TextBlock"))
        for block in _in_order(blocks, order, "ID") if order else _chained(blocks):
            outer = next(filter(None, map(role, (block, *block.iterancestors()))), None)
            for line in block.iterchildren("{*}TextLine"):
                yield Line(_alto_text(line), _line_role(outer, role(line)), block, line.get("ID"), name)


def _chained(blocks: list[Element]) -> list[Element]:
    """Sort blocks by `@IDNEXT`, which older ALTO has in place of a reading order."""
    named = {block.get("ID", ""): block for block in blocks}
    followers = {block.get("IDNEXT") for block in blocks} - {None}
    ordered: dict[Element, None] = {}
    for block in [each for each in blocks if each.get("ID") not in followers] + blocks:
        while block is not None and block not in ordered:
            ordered[block] = None
            block = named.get(block.get("IDNEXT"))
    return list(ordered)


def _alto_text(line: Element) -> str:
    text = " ".join([word.get("CONTENT", "") for word in line.iterchildren("{*}String")]).rstrip()
    for mark in line.iterchildren("{*}HYP"):
        content = mark.get("CONTENT", "")
        hyphen = content if len(content) == 1 else "-"  # Some engines give the hyphen's code as a number.
        return text if text.endswith(("-", hyphen)) else text + hyphen
    return text


READERS = {"PcGts": page_lines, "alto": alto_lines}
"""The reader of each format, by the name of its root element."""
