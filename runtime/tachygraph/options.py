"""Options that are declared once, as the fields of a dataclass, for the library, the command line and the server."""

from dataclasses import dataclass, fields
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from tachygraph.errors import UsageError


def check_range(name: str, value: object, low: float, high: float, kind: type = int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | kind) or not low <= value <= high:  # type: ignore[operator]
        number = "a whole number" if kind is int else "a number"
        raise UsageError(f"{name} must be {number} from {low} to {high}, not {value!r}")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


class Help(NamedTuple):
    """The `Annotated` metadata of an option: its help, and for a number its lowest and highest value."""

    text: str
    range: tuple[float, float] | None = None


class OptionField(NamedTuple):
    """One option, as the interfaces need it."""

    name: str
    type: Any
    """The field's annotation without its metadata, such as `float | None` or a `Literal`."""
    default: Any
    help: str = ""
    range: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    """The values of a `Literal`."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every options class. It checks each value against its field's range, choices or boolean type."""

    def __post_init__(self) -> None:
        for name, kind, default, _, limits, choices in option_fields(type(self)):
            if (value := getattr(self, name)) is default:
                continue
            if limits:
                check_range(name, value, *limits, float if float in _members(kind) else int)
            elif choices:
                check_choice(name, value, choices)
            elif kind is bool and value not in (True, False):
                raise UsageError(f"{name} must be true or false, not {value!r}")


def option_fields(options: type) -> tuple[OptionField, ...]:
    """Describe the fields of an options class, in their order."""
    return _option_fields(options)


@cache
def _option_fields(options: type) -> tuple[OptionField, ...]:
    hints, found = get_type_hints(options, include_extras=True), []
    for field in fields(options):
        hint = hints[field.name]
        kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        text, limits = next((note for note in notes if isinstance(note, Help)), Help(""))
        choices = tuple(value for each in _members(kind) if get_origin(each) is Literal for value in get_args(each))
        found.append(OptionField(field.name, kind, field.default, text, limits, choices))
    return tuple(found)


def _members(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
