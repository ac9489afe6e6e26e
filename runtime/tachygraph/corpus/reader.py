"""All the documents of all the inputs, in order."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import chain, groupby, islice

from tachygraph.corpus.workers import Workers
from tachygraph.formats.read import read
from tachygraph.formats.read.base import Item, ReadOptions
from tachygraph.formats.read.inputs import Input


class Reader:
    def __init__(self, inputs: Sequence[Input], options: ReadOptions, workers: Workers) -> None:
        self.inputs, self.options, self.workers = inputs, options, workers
        self._total = 0 if any(each.stream for each in inputs) else sum(each.size for each in inputs)
        self._finished_bytes = self._count = 0
        self._current: Input | None = None

    def __iter__(self) -> Iterator[Item]:
        self._finished_bytes = self._count = 0
        for is_xml, inputs in groupby(self.inputs, lambda each: each.kind == "xml"):
            for item in (self._xml if is_xml else self._plain)(list(inputs)):
                self._count += 1
                yield item

    def started(self) -> Iterator[Item]:
        """Reads as far as the first document in the background, while the model loads."""
        items = iter(self)
        if not self._total:
            return items
        first: Future[list[Item]] = Future()

        def fetch() -> None:
            try:
                first.set_result(list(islice(items, 1)))
            except Exception as error:
                first.set_exception(error)

        threading.Thread(target=fetch, daemon=True).start()
        return chain(chain.from_iterable(map(Future.result, [first])), items)

    def expected(self) -> float | None:
        """About how many documents there are in all, going by the share of the bytes that has been read."""
        position = self._finished_bytes + (self._current.position() if self._current and self._total else 0)
        return self._count * self._total / position if position and self._total else None

    def _plain(self, inputs: list[Input]) -> Iterator[Item]:
        for source in inputs:
            self._current = source
            yield from read(source, self.options)
            self._finished_bytes, self._current = self._finished_bytes + source.size, None

    def _xml(self, inputs: list[Input]) -> Iterator[Item]:
        from tachygraph.formats import xml

        def parsed() -> Iterator[Item]:
            files = self.workers.map(partial(_read_whole, options=self.options), inputs, weight)
            for source, items in zip(inputs, files, strict=True):
                self._finished_bytes += source.size
                yield from items

        return parsed() if self.options.separate_pages else xml.join_pages(parsed(), self.options.task)


def weight(source: Input) -> int:
    """The work of parsing it, in bytes."""
    return 1024 + source.size * (8 if source.name.endswith(".gz") else 1)


def _read_whole(source: Input, options: ReadOptions) -> list[Item]:
    return list(read(source, options))
