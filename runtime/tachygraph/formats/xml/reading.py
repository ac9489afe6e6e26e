"""One XML file to its documents."""

from tachygraph.formats.document import Document
from tachygraph.formats.xml import editions, layout, pages
from tachygraph.formats.xml.budget import Budget
from tachygraph.formats.xml.source import decode, local, parse


def read(data: bytes, task: str, path: str, *, encoding: str | None = None) -> list[Document]:
    """At least one document. `encoding` is for a file that declares none."""
    budget = Budget(task)
    budget.spend("bytes", len(data))
    text, _ = decode(data, encoding)
    budget.spend_on_markup(text)
    root, _ = parse(text)
    del text
    if lines := layout.READERS.get(local(root.tag)):
        return pages.documents(lines(root), task, path, budget)
    return editions.documents(root, task, path, budget)
