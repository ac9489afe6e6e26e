"""What a task gives the benchmark: its corpus, its peers and its answer check."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from tachygraph import Model
from tachygraph.parity import MAX_ERROR_FP32, NEAR_TIE_FP16
from tachygraph.tasks.base import Text
from tachygraph_bench.corpus import characters, joined, read_texts
from tachygraph_kernels.rows import Outputs, Rows

TOLERANCES = {"fp32": MAX_ERROR_FP32, "fp16": NEAR_TIE_FP16, "int16": NEAR_TIE_FP16}
"""How far each precision may move a score. The others have no limit, and their differences are only counted."""
Run = Callable[[Sequence[Any]], Iterable[Any]]
"""Texts in, one finished answer on the host for each, in order. It keeps nothing from one call to the next."""
Network = Callable[[Rows, tuple[str, ...]], Callable[[], Outputs]]
"""Does a shape's untimed set-up, and returns the call to time: host arrays in, packed host arrays out."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    task: str
    bundle: Path
    sources: tuple[Path, ...]
    """The checkpoint's local folders or files, as export takes them. Empty when there is only a bundle."""
    device: str
    """Either "cpu" or "cuda:N"."""
    threads: int
    cache: Path
    """A folder of this model's own, kept between runs: for peers' exports."""
    seed: int = 0
    standin: bool = False
    trust_remote_code: bool = False

    @property
    def gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def kind(self) -> str:
        return "cuda" if self.gpu else "cpu"

    @property
    def precision(self) -> str:
        """What a peer computes in, unless it names another precision."""
        return "fp16" if self.gpu else "fp32"


class System(NamedTuple):
    run: Run | None
    network: Network | None = None
    details: Mapping[str, Any] = {}
    """What it chose when it was opened. A "precision" here is the one that its records show."""


@dataclass(frozen=True)
class Peer:
    name: str
    open: Callable[[Setup], System]
    """Called in a process of its own, with torch's threads set and gradients off."""
    role: Literal["peer", "authors", "other"] = "peer"
    """A "peer" competes for best peer. The authors' own code may be timed on a part of the corpus."""
    devices: tuple[str, ...] = ("cpu", "cuda")
    precision: str | None = None
    """None for the setup's, or for the one that it reports. An int8 peer runs only beside our int8."""
    needs: tuple[str, ...] = ()
    """Modules besides torch. Without one, the peer is shown as absent."""
    only: str | None = None
    """The one measure that it is meant for."""
    same_as: str | None = None
    """An earlier peer that is the same system wherever it chooses this one's precision."""
    per_core: bool = False
    """It differs from another peer only when there are several threads."""


def peer(module: str, function: str, **options: Any) -> Callable[[Setup], System]:
    """Opens a peer by a function in `peers`, whose modules import torch."""
    return lambda setup: getattr(import_module(f"tachygraph_bench.peers.{module}"), function)(setup, **options)


def common_peers(module: str, *, needs: tuple[str, ...] = (), int8: bool = True) -> Iterator[Peer]:
    """Yield the peers that every task has. `module` opens them, and its ONNX export `needs` those modules."""
    yield Peer("torch", peer(module, "tuned_torch"))
    yield Peer("torch-bf16", peer(module, "tuned_torch", precision="bf16"), devices=("cpu",), precision="bf16")
    for suffix, per_core in (("", False), ("-streams", True)):
        stock = Peer(
            f"openvino{suffix}",
            peer(module, "openvino", per_core=per_core),
            devices=("cpu",),
            needs=(*needs, "openvino"),
            only="corpus" if per_core else None,
            per_core=per_core,
        )
        yield stock
        forced = peer(module, "openvino", fp32=True, per_core=per_core)
        yield replace(stock, name=f"openvino-fp32{suffix}", open=forced, precision="fp32", same_as=stock.name)
    if int8:
        yield Peer("stock-int8", peer(module, "stock_int8"), devices=("cpu",), precision="int8", needs=needs)


class Check(NamedTuple):
    """One answer against the reference's."""

    decisions: int
    changed: int
    beyond_ties: int
    """Changes that no near tie explains, or values outside the precision's tolerance. Any fails the row."""
    error: float = 0.0
    """The largest difference in a score or a vector."""


class Plugin(ABC):
    unit: ClassVar[str] = "characters"
    """What throughput counts."""
    short: ClassVar[str] = "one text"
    """What latency is measured on."""
    data: ClassVar[str]
    """The task's file in a folder of corpora."""
    peers: ClassVar[Sequence[Peer]]
    logits: ClassVar[str | None] = "logits"
    """The output whose error is measured on the bundle's probes. Without one, `error` takes it from the answers."""

    @abstractmethod
    def corpus(self, seed: int) -> list[Text]:
        """Generated texts, for when the user gives none: enough for a second on a large GPU."""

    @abstractmethod
    def reference(self, setup: Setup) -> Run:
        """The original model in FP32 on the setup's device. It is given one text at a time."""

    @abstractmethod
    def check(self, expected: Any, actual: Any, precision: str) -> Check:
        """`expected` is the reference's answer, `actual` ours or a peer's. Both have been pickled."""

    def error(self, pairs: Sequence[tuple[Any, Any]]) -> float | None:
        """Return the relative L2 error of (expected, actual) answers, if they are the network's own outputs."""
        return None

    def read(self, path: Path) -> list[Text]:
        """A user's corpus."""
        return read_texts(path, type(self).__module__.rpartition(".")[2])

    def count(self, setup: Setup, texts: Sequence[Any]) -> int:
        """The units in these texts."""
        return sum(map(characters, texts))

    def shorts(self, setup: Setup, texts: Sequence[Any]) -> list[Text]:
        """Inputs for latency, all different, made from the corpus."""
        return list(texts)

    def ours(self, setup: Setup, model: Model) -> Run:
        return lambda texts: [model(texts[0])] if len(texts) == 1 else model.pipe(texts)

    def pieces(self, setup: Setup, texts: Sequence[Any], length: int) -> list[Text]:
        """For the grid, end to end: different texts that each fill about `length` positions."""
        whole = " ".join(map(joined, texts))
        return [whole[start : start + length] for start in range(0, len(whole) - length + 1, length)]

    def rows(
        self, setup: Setup, batch: int, length: int, chance: np.random.Generator
    ) -> tuple[Rows, tuple[str, ...]] | None:
        """For the grid, network alone: random inputs and the outputs to ask for. None for a shape it never runs."""
        return None
