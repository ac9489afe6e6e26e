"""Embeddings as CSV, with one record for each word, or with `score` one for each direction."""

from collections.abc import Iterable
from functools import cached_property

from tachygraph.formats.document import Document
from tachygraph.formats.result import Row
from tachygraph.formats.write.table import CsvWriter


class Csv(CsvWriter):
    @cached_property
    def columns(self) -> tuple[str, ...]:
        return super().columns if self.vectors_wanted else ("direction", "bits_per_character")

    def records(self, document: Document, fields: Row) -> Iterable[Row]:
        if self.vectors_wanted:
            return fields["words"]
        scores = fields.get("bits_per_character") or {}
        return ({"direction": way, "bits_per_character": bits} for way, bits in scores.items())
