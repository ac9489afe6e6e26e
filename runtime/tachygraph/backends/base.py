"""What a backend is."""

from dataclasses import dataclass
from typing import Protocol

from tachygraph.errors import BackendError
from tachygraph_kernels.rows import BATCH, Outputs, Rows, Signature

GPU_OVERHEAD = 1024
"""About the tokens that a GPU runs in the time that it takes to launch a network's kernels one by one."""
_OUTPUT_VALUES = 1 << 27


def is_exact(output: str) -> bool:
    """A quantised backend runs a call for such an output on the original weights."""
    return output.startswith("exact_")


def padded_gpu_budget(signature: Signature, tokens: int) -> int:
    """Wide outputs get smaller batches: a backend that pads holds them, several times over, for every position."""
    widest = max((port.width or 1 for port in signature.outputs.values() if port.axis != BATCH), default=1)
    return min(tokens, _OUTPUT_VALUES // widest)


class UnavailableError(BackendError):
    """A backend is not installed, or is not meant for this GPU or bundle. Nothing is wrong with the bundle."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a backend is opened with. Nothing here is "auto" any more."""

    gpu: int | None
    """The GPU's index, or None for the CPU."""
    precision: str
    threads: int
    batch_tokens: int

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else f"cuda:{self.gpu}"


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The batches that a backend wants."""

    tokens: int
    """At most this many, padding included. A longer row goes alone."""
    rows: int
    packed: bool = False
    """Padding costs nothing, so rows need no sorting."""
    overhead: int = 0
    """What one more call costs, in tokens: this much padding is worth adding to save a call."""
    lanes: int = 1
    """How many calls may run at once."""
    fills_device: bool = False
    """One call by itself keeps the whole device busy, however many lanes there are."""
    whole_sentences: bool = False
    """An LSTM runs best on whole sentences at once, and not on chunks of a few steps."""
    checks_finite: bool = False
    """The backend itself refuses NaN and infinity, so the host need not read its outputs again."""
    doubt: float = 0.0
    """How far reduced precision may move a value that is compared with a threshold."""


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """What can be known of a backend without importing it. On each device, its default precision comes first."""

    class_name: str
    on_cpu: tuple[str, ...] = ()
    on_gpu: tuple[str, ...] = ()
    survives_fork: bool = False
    """A forked child can go on using the parent's instance, and share its weights."""

    def precisions(self, gpu: int | None) -> tuple[str, ...]:
        return self.on_cpu if gpu is None else self.on_gpu


class Backend(Protocol):
    """Opened as `Backend(bundle, settings)`, which raises BackendError when it can't serve that bundle here."""

    name: str
    limits: Limits
    identity: str
    """The library's version and the device's name. The probes run again when it changes."""

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        """The named outputs, packed, in arrays that the caller may keep."""

    def close(self) -> None: ...
