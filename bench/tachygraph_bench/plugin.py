"""The interface through which a task gives the benchmark its corpus, its peers and its answer check."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

import tachygraph
from tachygraph import Model
from tachygraph.parity import MAX_ERROR_FP32, NEAR_TIE_FP16
from tachygraph.task import Text
from tachygraph_bench.corpus import characters, joined, read_texts
from tachygraph_kernels.rows import Outputs, Rows

TOLERANCES = {"fp32": MAX_ERROR_FP32, "fp16": NEAR_TIE_FP16, "int16": NEAR_TIE_FP16}
"""How far each precision may move a score. Other precisions have no limit, and their differences are only counted."""
Predict = Callable[[Sequence[Any]], Iterable[Any]]
"""A function that yields a finished answer in host memory for each text, in order, and keeps no state between calls."""
PrepareForward = Callable[[Rows, tuple[str, ...]], Callable[[], Outputs]]
"""A function that does the untimed set-up for a batch, and returns the forward pass to time, from host to host."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The model and the hardware that all systems of one benchmark share."""

    task: str
    bundle: Path
    sources: tuple[Path, ...]
    """The checkpoint's local folders or files, as export takes them. It is empty when there is only a bundle."""
    device: str
    """The device, as "cpu" or "cuda:N"."""
    threads: int
    cache: Path
    """The folder in which this model's peers keep their ONNX exports between runs."""
    seed: int = 0
    standin: bool = False
    trust_remote_code: bool = False

    @property
    def gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def device_type(self) -> str:
        return "cuda" if self.gpu else "cpu"

    @property
    def precision(self) -> str:
        """The precision that a peer computes in, unless it names another."""
        return "fp16" if self.gpu else "fp32"


class LoadedPeer(NamedTuple):
    """A peer that is ready to run, end to end (`run`), as a network alone (`network`), or both."""

    run: Predict | None
    network: PrepareForward | None = None
    details: Mapping[str, Any] = {}
    """The settings that the peer chose when it was loaded. Its records show the "precision" given here, if any."""


@dataclass(frozen=True)
class Peer:
    """A baseline system that tachygraph is timed against."""

    name: str
    open: Callable[[Setup], LoadedPeer]
    """Loads the peer. It is called in a separate process, with torch's threads set and gradients off."""
    role: Literal["peer", "authors", "other"] = "peer"
    """Only a "peer" counts towards a lead. The "authors" role is the model authors' code, which may get fewer texts."""
    devices: tuple[str, ...] = ("cpu", "cuda")
    precision: str | None = None
    """None means the setup's precision, or the one that the peer reports. An int8 peer runs only beside our int8."""
    needs: tuple[str, ...] = ()
    """The modules that the peer needs besides torch. If one is missing, the peer is reported as absent."""
    only: str | None = None
    """The only measure that the peer takes part in, if it is limited to one."""
    same_as: str | None = None
    """An earlier peer that makes this one redundant if it turns out to use this precision."""
    per_core: bool = False
    """Whether the peer runs a stream on each core, which makes it redundant when there is one thread."""


def peer(module: str, function: str, **options: Any) -> Callable[[Setup], LoadedPeer]:
    """Return a loader that calls `peers.<module>.<function>(setup, **options)`, importing torch only then."""
    return lambda setup: getattr(import_module(f"tachygraph_bench.peers.{module}"), function)(setup, **options)


def common_peers(module: str, *, needs: tuple[str, ...] = (), int8: bool = True) -> Iterator[Peer]:
    """Yield the peers that every task has, from `peers.<module>`. Its ONNX export imports the modules in `needs`."""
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
    """The result of comparing one answer with the original model's."""

    decisions: int
    changed: int
    beyond_ties: int
    """The number of changes that no near tie explains, and of values out of tolerance. Any makes the record wrong."""
    error: float = 0.0
    """The largest difference in a score or a vector."""


class Plugin(ABC):
    """Everything in the benchmark that depends on the task."""

    task: ClassVar[str]
    unit: ClassVar[str] = "characters"
    """The unit in which throughput is counted."""
    latency_input: ClassVar[str] = "one text"
    """A description, for tables, of the input on which latency is measured."""
    corpus_file: ClassVar[str]
    """The path of the task's corpus inside the `--data` folder."""
    peers: ClassVar[Sequence[Peer]]
    logits: ClassVar[str | None] = "logits"
    """The output whose error is measured on the bundle's probes. If it is None, the method `error` is used instead."""
    quantisable: ClassVar[bool] = True
    """Whether the model can be exported in 8 bits."""
    exporter: ClassVar[str | None] = None
    """The subpackage of `tachygraph_export` that exports the model, if it is not named after the task."""
    takes_tokenizer: ClassVar[bool] = False
    """Whether `--tokenizer` applies to the stand-in."""
    cli_characters: ClassVar[int] = 50_000_000
    """The most input that the command line is timed on."""
    http_format: ClassVar[str] = "json"
    """The response format to request from the server."""

    @abstractmethod
    def corpus(self, seed: int) -> list[Text]:
        """Generate texts for when the user gives none. There must be enough to keep a large GPU busy for a second."""

    @abstractmethod
    def reference(self, setup: Setup) -> Predict:
        """Load the original model in FP32 on the setup's device. It will be given one text at a time."""

    @abstractmethod
    def check(self, expected: Any, actual: Any, precision: str) -> Check:
        """Compare a system's `actual` answer, computed in `precision`, with the reference's. Both must be picklable."""

    def error(self, pairs: Sequence[tuple[Any, Any]]) -> float | None:
        """Return the relative L2 error of (expected, actual) answers, if they are the network's own outputs."""
        return None

    def read(self, path: Path) -> list[Text]:
        """Read the user's corpus from a file or folder."""
        return read_texts(path, self.task)

    def count(self, setup: Setup, texts: Sequence[Any]) -> int:
        """Return the amount of work in these texts, counted in `unit`."""
        return sum(map(characters, texts))

    def latency_texts(self, setup: Setup, texts: Sequence[Any]) -> list[Text]:
        """Make distinct short inputs for the latency measure from the corpus `texts`."""
        return list(texts)

    def load(self, setup: Setup, **load_options: Any) -> Model:
        """Load the bundle on the setup's device. `load_options` are the backend, precision and batch_tokens."""
        return tachygraph.load(setup.bundle, device=setup.device, threads=setup.threads, **load_options)

    def detach(self, answer: Any) -> Any:
        """Return the answer in a form that can be kept for checking without holding on to a large buffer."""
        return answer

    def cli_arguments(self, scratch: Path) -> list[str]:
        """Return the extra arguments of the task's command. It may write files to the folder `scratch`."""
        return []

    def predictor(self, setup: Setup, model: Model) -> Predict:
        """Return the function that is timed to run texts through a loaded tachygraph model."""
        return lambda texts: [model(texts[0])] if len(texts) == 1 else model.pipe(texts)

    def grid_texts(self, setup: Setup, texts: Sequence[Any], length: int) -> list[Text]:
        """Cut the corpus into distinct texts of about `length` positions each, for the end-to-end grid."""
        whole = " ".join(map(joined, texts))
        return [whole[start : start + length] for start in range(0, len(whole) - length + 1, length)]

    def grid_rows(
        self, setup: Setup, batch: int, length: int, rng: np.random.Generator
    ) -> tuple[Rows, tuple[str, ...]] | None:
        """Return a batch of random network inputs and the outputs to request, or None if the task has no such shape."""
        return None
