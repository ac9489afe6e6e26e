"""Each task's options, shared by the library, the CLI and the server."""

from dataclasses import dataclass
from typing import Literal, get_args

from tachygraph.errors import UsageError

Aggregation = Literal["simple", "first", "average", "max"]


def check_range(name: str, value: object, low: float, high: float, kind: type = int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | kind) or not low <= value <= high:  # type: ignore[operator]
        number = "a whole number" if kind is int else "a number"
        raise UsageError(f"{name} must be {number} from {low} to {high}, not {value!r}")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class SectionsOptions:
    pass


@dataclass(frozen=True, kw_only=True)
class EntitiesOptions:
    aggregation: Aggregation = "simple"

    def __post_init__(self) -> None:
        check_choice("aggregation", self.aggregation, get_args(Aggregation))


@dataclass(frozen=True, kw_only=True)
class LinebreaksOptions:
    threshold: float | None = None
    """Overrides the checkpoint's threshold."""

    def __post_init__(self) -> None:
        if self.threshold is not None:
            check_range("threshold", self.threshold, 0, 1, float)


@dataclass(frozen=True, kw_only=True)
class RestoreOptions:
    max_gap: int = 10
    beam: int = 8
    top: int = 5

    def __post_init__(self) -> None:
        check_range("max_gap", self.max_gap, 1, 32)
        check_range("beam", self.beam, 1, 1024)
        check_range("top", self.top, 1, 100)


@dataclass(frozen=True, kw_only=True)
class EmbedOptions:
    score: bool = False
    """Also give bits per character."""

    def __post_init__(self) -> None:
        if self.score not in (True, False):
            raise UsageError(f"score must be true or false, not {self.score!r}")
