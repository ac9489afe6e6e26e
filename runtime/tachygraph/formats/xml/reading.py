"""One XML file to its documents."""

from tachygraph.formats.document import Document
from tachygraph.formats.xml import editions, layout, pages
from tachygraph.formats.xml.source import decode, local, parse


def read(data: bytes, task: str, path: str, *, encoding: str | None = None) -> list[Document]:
    """At least one document. `encoding` is for a file that declares none."""
    root, _ = parse(decode(data, encoding)[0])
    if lines := layout.READERS.get(local(root.tag)):
        return pages.documents(lines(root), task, path)
    return editions.documents(root, task, path)
