"""The markup that we add, and how it is taken out again."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from tachygraph.formats.offsets import Edit, splice
from tachygraph.formats.xml.markup import TOKEN, decode_exactly, encode
from tachygraph.formats.xml.source import QUOTED, Element, parse
from tachygraph.formats.xml.vocabulary import MILESTONES, RESP

_WITH_CONTENT = frozenset({"anchor", "certainty", "rdg", "respStmt", "standOff"})
"""These elements of ours are removed with their content. Any other only wraps the user's text."""
_UNWRITABLE = "\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_SPECIAL = re.compile(f'[&<>"\r{_UNWRITABLE}]')
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"}
_ATTRIBUTE = re.compile(rf"\s([^\s=]+)\s*=\s*({QUOTED})")
_NAME = re.compile(r"<(?:[^\s/>:]+:)?([^\s/>]+)")


def escape(text: str) -> str:
    """Escape an attribute or a remark. A character that XML can't hold becomes U+FFFD."""
    return _SPECIAL.sub(lambda found: _ESCAPES.get(found[0], "\ufffd"), text)


def content(text: str) -> str:
    """Escape the user's text. A character that XML can't hold becomes a `g` that names it."""
    return _SPECIAL.sub(lambda found: _ESCAPES.get(found[0]) or f'<g n="U+{ord(found[0]):04X}"/>', text)


def block(text: str, edits: Iterable[Edit]) -> str:
    """Return an `ab` element that holds the text with these edits, which are in order."""
    return f'<ab xml:space="preserve">{splice(text, edits, content if _SPECIAL.search(text) else str)}</ab>'


def prefix(parent: Element) -> str:
    """Return the prefix that puts a new child into its parent's namespace."""
    return f"{parent.prefix}:" if parent.prefix else ""


def credit(task: str, probability: float | None = None) -> str:
    certainty = "" if probability is None else f' cert="{min(probability, 1.0):.4g}"'
    return f' resp="{RESP}{task}"{certainty}'


@lru_cache(maxsize=1024)
def label(name: str) -> str:
    """Turn a label into a value of `@type`, which is one word."""
    return escape("_".join(name.split())) or "_"


def statement(task: str, model: str, ns: str = "") -> str:
    """Return the `respStmt` that our `@resp` points at."""
    return (
        f'<{ns}respStmt xml:id="{RESP[1:]}{task}"{credit(task)}><{ns}resp>Automatic annotation ({task}), not checked '
        f"by an editor</{ns}resp><{ns}name>tachygraph with {escape(' '.join(model.split()))}</{ns}name></{ns}respStmt>"
    )


def anchor(task: str, name: str, ns: str = "") -> str:
    return f'<{ns}anchor xml:id="{name}"{credit(task)}/>'


def span(task: str, start: str, end: str, kind: str, text: str, probability: float, ns: str = "") -> str:
    """Return a stand-off span between the anchors named `start` and `end`."""
    ours = credit(task, probability)
    return f'<{ns}span from="#{start}" to="#{end}" type="{label(kind)}"{ours}>{escape(text)}</{ns}span>'


def note(task: str, kind: str, markup: str, probability: float | None, ns: str = "") -> str:
    return f'<{ns}note type="{kind}"{credit(task, probability)}>{markup}</{ns}note>'


def stand_off(task: str, spans: Sequence[str], notes: Sequence[str], ns: str = "", declaration: str = "") -> list[str]:
    """Return the lines of a `standOff` element that holds these spans and notes."""
    lines = [f"<{ns}standOff{declaration}{credit(task)}>"]
    for name, members in (("spanGrp", spans), ("listAnnotation", notes)):
        if members:
            lines += f"<{ns}{name}{credit(task)}>", *members, f"</{ns}{name}>"
    return [*lines, f"</{ns}standOff>"]


def strip(data: bytes, *, encoding: str | None = None) -> bytes:
    """Return a file's bytes without anything that tachygraph added. `encoding` is for a file that declares none."""
    text, codec = decode_exactly(data, encoding)
    parse(text, tree=False)
    return encode(remove(text), codec)


def remove(text: str, task: str = "") -> str:
    """Remove the additions of one task, or of all, from well-formed XML."""
    if RESP + task not in text:
        return text
    kept, done = bytearray(), 0  # A list of millions of pieces would take many times the text's memory.
    for start, end, replacement in _additions(text, task):
        kept += (text[done:start] + replacement).encode()
        done = end
    kept += text[done:].encode()
    return kept.decode()


def _additions(text: str, task: str) -> Iterator[Edit]:
    resp = RESP + task
    credited = re.compile(rf"{re.escape(resp)}(?![\w-])" if task else RESP)  # One task's name may begin another's.
    opened: list[bool] = []
    inside, since = 0, 0  # These are the depth and start of an element that is removed with its content.
    previous: re.Match[str] | None = None
    for token in TOKEN.finditer(text):
        tag, (start, end) = token[0], token.span()
        if token.lastgroup == "end":
            if len(opened) == inside:
                inside = 0
                yield since, end, ""
            if opened.pop():
                previous = None
                yield start, end, ""
        elif token.lastgroup == "start":
            name = "" if inside or resp not in tag else _our_name(tag, credited)
            empty = tag[-2] == "/"
            if not empty:
                opened.append(bool(name) and name not in MILESTONES and name not in _WITH_CONTENT)
            if name == "certainty" and previous:
                yield *previous.span(), _without(previous[0], ("break",))
            if name in MILESTONES:
                yield start, end, _without(tag, ("break", "resp", "cert"))
            elif name in _WITH_CONTENT and not empty:
                inside, since = len(opened), start
            elif name:
                yield start, end, ""
            previous = token if not name and not inside and "break" in tag else None


def _our_name(tag: str, credited: re.Pattern[str]) -> str:
    name = _NAME.match(tag)
    ours = any(key == "resp" and credited.match(value, 1) for key, value in _ATTRIBUTE.findall(tag))
    return name[1] if name and ours else ""


def _without(tag: str, names: tuple[str, ...]) -> str:
    return _ATTRIBUTE.sub(lambda found: "" if found[1] in names else found[0], tag)
