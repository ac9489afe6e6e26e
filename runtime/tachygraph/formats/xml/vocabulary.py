"""What TEI's and CEI's elements mean, for readers and writers alike."""

import re

from tachygraph.formats.xml.source import XML_ID, Element, local

RESP = "#tachygraph-"
"""This prefix and a task's name make the `@resp` of all that we add."""

MILESTONES = frozenset({"lb", "pb", "cb"})
ALTERNATIVES = frozenset({"choice", "app", "subst"})
BLOCKS = frozenset({
    "ab", "back", "body", "cell", "div", "div1", "div2", "div3", "div4", "div5", "div6", "div7", "epigraph", "front",
    "head", "item", "l", "lg", "list", "p", "pTenor", "row", "sp", "speaker", "table", "titlePage",
})  # fmt: skip
"""No word runs out of one of these."""
NOT_TEXT = frozenset({
    "certainty", "desc", "figDesc", "figure", "fw", "interp", "interpGrp", "listApp", "milestone", "pict",
    "precision", "span", "spanGrp", "standOff", "sup", "teiHeader", "witDetail",
})  # fmt: skip
"""CEI's `sup` holds footnote marks, and `fw` running heads and catchwords."""
SECTIONS = frozenset({
    "apprecatio", "arenga", "corroboratio", "datatio", "dispositio", "inscriptio", "intitulatio", "invocatio",
    "narratio", "publicatio", "rogatio", "sanctio", "subscriptio",
})  # fmt: skip
"""The parts of a charter that CEI has an element for."""
NAMES = {
    "persName": "persName", "placeName": "placeName", "geogName": "placeName", "settlement": "placeName",
    "region": "placeName", "country": "placeName", "orgName": "orgName", "name": None, "rs": None,
}  # fmt: skip
"""Elements for names, with the kind of name where the element says it."""

_LONGEST_GLYPH = 16
_LONGEST_LABEL = 200
_EXACT = ("precomposed", "composed")
_PRIVATE = re.compile("[\ue000-\uf8ff\U000f0000-\U0010ffff]")
_EDITED = (("reg", "corr"), ("expan", "ex"))
_PRINTED = (("abbr", "sic", "orig", "am"),)


def is_ours(element: Element) -> bool:
    return bool(element.get("resp", "").startswith(RESP))


def branches(element: Element, name: str, *, printed: bool = False, strict: bool = False) -> list[Element]:
    """Return the children of a `choice`, `app` or `subst` that are read.

    `strict` gives nothing where there is no `reg`, `corr` or `lem`, as Grammateus' training text does.
    """
    children = list(element)
    if name == "subst":
        return [child for child in children if local(child.tag) != "del"]
    if name == "app":
        if strict:
            return [child for child in children if local(child.tag) == "lem"][:1]
        readings = [each for child in children for each in (child if local(child.tag) == "rdgGrp" else [child])]
        return _first(readings, (("lem",), ("rdg",)))
    if strict:
        return _first(children, _EDITED[:1])
    return _first(children, _PRINTED if printed else _EDITED) or children[:1]


def _first(children: list[Element], preferences: tuple[tuple[str, ...], ...]) -> list[Element]:
    for names in preferences:
        for child in children:
            if local(child.tag) in names:
                return [child]
    return []


def is_margin(note: Element) -> bool:
    place = note.get("place", "")
    return "margin" in place or place in ("left", "right", "inner", "outer") or "margin" in note.get("type", "")


def stated(milestone: Element) -> str | None:
    """Return `@break`, or what older EpiDoc has in its place."""
    return milestone.get("break") or ("no" if milestone.get("type") in ("inWord", "worddiv") else None)


def decision(milestone: Element) -> str | None:
    """Return the editors' own `@break` on an `lb`, `pb` or `cb`."""
    value = stated(milestone)
    if value is None or is_ours(milestone):
        return None
    following = None if milestone.tail else milestone.getnext()
    ours = following is not None and local(following.tag) == "certainty" and is_ours(following)
    return None if ours else value


class Glyphs:
    """The file's own character table."""

    def __init__(self, root: Element) -> None:
        self._root = root
        self._forms: dict[str | None, tuple[str | None, str | None]] | None = None

    def text(self, glyph: Element) -> str | None:
        """Return what to read in place of the content of a `g`, if anything."""
        if self._forms is None:
            self._forms = {}
            for entry in self._root.iter("{*}char", "{*}glyph"):
                mappings = (each for each in entry.iterchildren("{*}mapping") if len(each.text or "") <= _LONGEST_GLYPH)
                forms = {each.get("type"): each.text for each in mappings}
                # No model knows an edition's private-use characters.
                exact = next((form for kind in _EXACT if (form := forms.get(kind)) and not _PRIVATE.search(form)), None)
                self._forms[f"#{entry.get(XML_ID)}"] = exact, forms.get("standardized") or forms.get("standard")
        exact, standard = self._forms.get(glyph.get("ref"), (None, None))
        return exact or (None if glyph.text or len(glyph) else standard)


class Position:
    """The page, text part and line that a walk through an edition has reached."""

    def __init__(self) -> None:
        self.page: str | None = None
        self.parts: list[str] = []
        self.part: str | None = None
        self.line: str | None = None
        self._lines = 0

    def cross(self, milestone: Element, name: str) -> None:
        if name == "lb":
            self._lines += 1
            self.line = milestone.get("n") or milestone.get(XML_ID) or str(self._lines)
        elif name == "pb":
            self.page = milestone.get("n") or milestone.get("facs") or self.page

    def enter(self, block: Element, name: str) -> bool:
        """Enter a block. Return whether it is a text part, which must then be left again."""
        label = block.get("n") if name.startswith("div") and block.get("type") != "edition" else None
        if label:
            self.parts.append(label[:_LONGEST_LABEL])
            self.part, self.line = ".".join(self.parts), None
        return bool(label)

    def leave(self) -> None:
        self.parts.pop()
        self.part, self.line = ".".join(self.parts) or None, None
