"""A `.npy` file that is written as the run goes, and its index on standard output."""

import io
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from tachygraph.corpus.engine import Piece
from tachygraph.corpus.outputs import FileOutput, RunOutput, beside, work_is_lost
from tachygraph.corpus.reader import Reader
from tachygraph.errors import TachygraphError
from tachygraph.formats.document import Document
from tachygraph.formats.write.base import Writer
from tachygraph.spec import resolve

_NUMBER = np.dtype("<f4")
_BYTES_A_NUMBER, _BYTES_IN_DIGITS = {".npy": _NUMBER.itemsize, ".gz": 4}, 11
_DEFLATE_RATIO = 1100
"""No input grows by more than this factor when gzip decompresses it."""


class VectorOutput(FileOutput):
    """A `.npy` file and its index. The header is zeros until the end, so NumPy refuses an unfinished file.

    The index is also kept on disk, and a resumed run prints it again from the start.
    """

    def __init__(self, path: Path, sources: Sequence[str], index: RunOutput, writer: Writer, overwrite: bool) -> None:
        super().__init__(path, sources, overwrite=overwrite)
        self._copy, self._index = FileOutput(beside(path, "index")), index
        self._width, self._writer, self._rows = writer.width, writer, 0

    def check(self, *, journaled: bool, resumed: bool) -> None:
        super().check(journaled=journaled, resumed=resumed)
        self._copy.check_partial(journaled=journaled)

    def open(self, sizes: Sequence[int]) -> None:
        super().open(sizes[:1])
        self._copy.open(sizes[1:])
        if sizes:
            self._rows = (sizes[0] - len(self._header())) // (self._width * _NUMBER.itemsize)
            self._print_index()
        else:
            super().write(bytes(len(self._header())))

    def add(self, piece: Piece) -> None:
        data = piece.data
        if piece.vectors is not None:
            first, self._rows = self._rows, self._rows + len(piece.vectors)
            data = self._writer.with_rows(data, first, self._rows)
            super().write(np.ascontiguousarray(piece.vectors, _NUMBER).reshape(-1).view(np.uint8).data)
        self.write(data)

    def write(self, data: bytes | memoryview) -> None:
        self._copy.write(data)
        self._index.write(data)

    def flush(self) -> list[int]:
        self._index.flush()
        return super().flush() + self._copy.flush()

    def sync(self) -> None:
        super().sync()
        self._copy.sync()

    def seal(self) -> str | None:
        self.flush()
        self._file.seek(0)
        super().write(self._header())
        return super().seal()

    def close(self) -> None:
        super().close()
        self._copy.close()

    def recover(self, fingerprint: str) -> None:
        super().recover(fingerprint)
        if not self._copy.partial.is_file():
            raise work_is_lost(self._copy.partial)
        self._print_index()

    def tidy(self) -> None:
        super().tidy()
        self._copy.tidy()

    def _print_index(self) -> None:
        with self._copy.partial.open("rb") as file:
            for line in file:
                self._index.write(line)
        self._index.flush()

    def _header(self) -> bytes:
        """Return the file's header. NumPy pads it so that its length does not depend on the number of rows."""
        file = io.BytesIO()
        shape = {"descr": _NUMBER.str, "fortran_order": False, "shape": (self._rows, self._width)}
        np.lib.format.write_array_header_1_0(file, shape)
        return file.getvalue()


def check_space(path: Path, reader: Reader, width: int) -> None:
    """Refuse a run whose vectors can't fit. They are counted only if the inputs' size leaves that in doubt."""
    inputs, spec = reader.inputs, reader.options.spec.vectors
    if spec is None or any(each.stream for each in inputs):
        return
    partial = beside(path, "partial")
    row_bytes = width * _BYTES_A_NUMBER.get(path.suffix.lower(), _BYTES_IN_DIGITS)
    free = shutil.disk_usage(path.parent).free + (partial.stat().st_size if partial.is_file() else 0)
    most = sum((each.size or len(each.data)) * (_DEFLATE_RATIO if each.name.endswith(".gz") else 1) for each in inputs)
    if most * row_bytes > free:
        with closing(Reader(inputs, reader.options, None)) as again:
            words = sum(resolve(spec.count)(item.text) for item, _ in again if isinstance(item, Document))
        if words * row_bytes > free:
            raise TachygraphError(
                f"the vectors of {words:,} words need {words * row_bytes / 1e9:,.3f} GB, "
                f"but {path.parent} has {free / 1e9:,.3f} GB free"
            )
