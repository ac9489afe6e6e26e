"""TEI, EpiDoc and CEI: which parts of a file are texts, and the documents they give."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tachygraph.errors import DocumentError
from tachygraph.formats.document import Document, Origin
from tachygraph.formats.offsets import Rewritten
from tachygraph.formats.xml import tags, vocabulary
from tachygraph.formats.xml.budget import Budget
from tachygraph.formats.xml.flow import Flow
from tachygraph.formats.xml.lines import LineGroup, LineReader
from tachygraph.formats.xml.source import TEI, XML_ID, Element, local
from tachygraph.spec import XmlInput


class Unit(NamedTuple):
    """One edited text: a papyrus, a charter, a book."""

    owner: Element
    """The `TEI` element, or what stands in for it."""
    elements: list[Element]
    dialect: str

    @property
    def is_tei(self) -> bool:
        return local(self.owner.tag) in ("TEI", "TEI.2")

    @property
    def prefix(self) -> str:
        """The namespace prefix of what goes in the unit's `standOff`."""
        return tags.prefix(self.owner) if self.is_tei else ""


class Running(NamedTuple):
    unit: Unit
    element: Element
    kind: str
    flow: Flow
    rewritten: Rewritten
    origin: Origin


def units(root: Element, rules: XmlInput) -> list[Unit]:
    owners = list(root.iter("{*}TEI", "{*}TEI.2"))
    if not owners and root.tag.startswith(f"{{{TEI}}}"):
        owners = [root]  # The file holds one part of an edition.
    if found := [unit for owner in owners for unit in _tei_units(owner, rules)]:
        return found
    if owners:
        raise DocumentError("the TEI file has no <text>")
    if tenors := [each for each in root.iter("{*}tenor") if not any(True for _ in each.iterancestors("{*}tenor"))]:
        return [Unit(root, [tenor], "cei") for tenor in tenors]
    if next(root.iter("{http://www.monasterium.net/NS/cei}*"), None) is not None:
        return [Unit(root, [], "cei")]  # Many charters have only a summary.
    raise DocumentError(f"<{local(root.tag)}> is not the root of a TEI, EpiDoc, CEI, PAGE or ALTO file")


def _tei_units(owner: Element, rules: XmlInput) -> Iterator[Unit]:
    whole = local(owner.tag) in ("TEI", "TEI.2", "teiCorpus", "teiHeader")
    for text in _texts(owner) if whole else [owner]:
        if editions := _editions(text):
            yield Unit(owner, editions, "epidoc")
        else:
            bodies = list(text.iterchildren("{*}body")) if rules.body_only else []
            yield Unit(owner, bodies or [text], "tei")


def _texts(parent: Element) -> Iterator[Element]:
    for child in parent.iterchildren("{*}text", "{*}group"):
        composite = local(child.tag) == "group" or child.find("{*}group") is not None
        yield from _texts(child) if composite else [child]


def _editions(text: Element) -> list[Element]:
    found = [div for div in text.iter("{*}div") if div.get("type") == "edition"]
    return [div for div in found if all(outer.get("type") != "edition" for outer in div.iterancestors("{*}div"))]


def running(root: Element, rules: XmlInput, marked: frozenset[str] | None = None) -> Iterator[Running]:
    """Yield each text of the file, followed by its margin notes. `marked` is passed to `Flow`."""
    glyphs = vocabulary.Glyphs(root)
    for unit in units(root, rules):
        flow = Flow(rules, glyphs, epidoc=unit.dialect == "epidoc", marked=marked)
        yield Running(unit, unit.elements[0] if unit.elements else root, "main", flow, *flow.read(unit.elements))
        for note, (page, part, _) in flow.margins:  # This list grows with the notes on notes.
            aside = Flow(rules, glyphs, epidoc=False, marked=marked)
            aside.position.page, aside.position.part, aside.margins = page, part, flow.margins
            yield Running(unit, note, "margin", aside, *aside.read([note]))


def line_groups(root: Element, rules: XmlInput) -> Iterator[tuple[Unit, LineGroup]]:
    glyphs = vocabulary.Glyphs(root)
    for unit in units(root, rules):
        empty = LineGroup(unit.elements[0] if unit.elements else root, "main")
        yield from ((unit, group) for group in LineReader(glyphs).read(unit.elements) or [empty])


def decided(milestones: list[Element]) -> str | None:
    """Return the editors' decision at one boundary."""
    decisions = [found for each in milestones if (found := vocabulary.decision(each))]
    return "no" if "no" in decisions else next(iter(decisions), None)


def _found(root: Element, rules: XmlInput) -> Iterator[tuple[Unit, Element, str, str | list[str], Origin]]:
    if rules.by_line:
        for unit, group in line_groups(root, rules):
            decisions = {at: value for at, each in enumerate(group.milestones) if at and (value := decided(each))}
            origin = Origin(list(range(len(group.lines))), group.places, decided=decisions)
            yield unit, group.block, group.kind, group.lines, origin
    else:
        for each in running(root, rules):
            yield each.unit, each.element, each.kind, each.rewritten.text, each.origin


def documents(root: Element, rules: XmlInput, path: str, budget: Budget) -> list[Document]:
    headers: dict[Element, dict[str, Any]] = {}
    names: set[str] = set()
    made = []
    for number, (unit, element, kind, text, origin) in enumerate(_found(root, rules), 1):
        budget.spend("documents", 1)
        budget.spend("characters", len(text) if isinstance(text, str) else sum(map(len, text)))
        if unit.owner not in headers:
            headers[unit.owner] = _identifiers(unit.owner)
        name = element.get(XML_ID)
        name = str(number) if not name or name in names or name.isdigit() else name
        names.add(name)
        fields = {**headers[unit.owner], "stream": kind}
        made.append(Document(f"{path}#{name}", text, path, element.sourceline, fields, origin))
    if len(made) == 1:
        made[0].id = path
    return made


def _identifiers(owner: Element) -> dict[str, Any]:
    numbers: dict[str, str] = {}
    for header in owner.iterchildren("{*}teiHeader"):
        for idno in header.iter("{*}idno"):
            # A bibliography or a list of related texts names other documents.
            kind = idno.get("type", "").lower()
            if kind in ("tm", "filename") and local(idno.getparent().tag) not in ("bibl", "relatedItem"):
                numbers.setdefault(kind, " ".join((idno.text or "").split()))
    return {"tm": numbers.get("tm") or None, "edition": numbers.get("filename") or owner.get(XML_ID)}
