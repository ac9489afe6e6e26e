"""Scholars' XML: EpiDoc, TEI, CEI, PAGE and ALTO in, and TEI out. docs/xml.md gives the rules."""

from tachygraph.formats.write.base import row
from tachygraph.formats.xml.additions import Disagreement
from tachygraph.formats.xml.annotation import Annotated, annotate
from tachygraph.formats.xml.fresh import tei_document, tei_end, tei_start
from tachygraph.formats.xml.pages import join_pages
from tachygraph.formats.xml.reading import is_edition, read
from tachygraph.formats.xml.source import MAX_BYTES
from tachygraph.formats.xml.tags import strip

__all__ = [
    "MAX_BYTES",
    "Annotated",
    "Disagreement",
    "annotate",
    "is_edition",
    "join_pages",
    "read",
    "row",
    "strip",
    "tei_document",
    "tei_end",
    "tei_start",
]
