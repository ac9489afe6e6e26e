"""The five task commands. Each function below declares a task's own options; `Request` has the shared ones."""

import inspect
import os
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer
from typer import Option
from typer.core import TyperCommand

from tachygraph.cli.request import Request
from tachygraph.errors import UsageError
from tachygraph.options import check_choice
from tachygraph.tasks.entities import Aggregation, EntitiesOptions
from tachygraph.tasks.restore import RestoreOptions

_ADDRESS = re.compile(r"auto|local|\w+://.*|[^/\s]+:\d+")


def sections(request: Request) -> None:
    """Divide charters into their diplomatic sections.

    Formats: jsonl, csv, conll, tei, html.
    """
    _run("sections", request, {})


def entities(
    request: Request,
    aggregation: Annotated[
        str, Option(metavar="|".join(get_args(Aggregation)), help="Label tokens (simple), or whole words.")
    ] = EntitiesOptions.aggregation,
) -> None:
    """Find entities in papyri, or with any token classifier.

    Formats: jsonl, csv, conll, tei, html.
    """
    _run("entities", request, {"aggregation": aggregation})


def linebreaks(
    request: Request,
    threshold: Annotated[
        float | None, Option(help="A word continues from this probability on. By default, the checkpoint's.")
    ] = None,
    line_rows: Annotated[
        bool, Option("--line-rows", help="Each row is one printed line, as it is when rows have `source_sic`.")
    ] = False,
) -> None:
    """Rejoin the words that run across the ends of printed lines.

    Formats: jsonl, csv, text, tei, html.
    """
    request.lines = line_rows
    _run("linebreaks", request, {"threshold": threshold})


def restore(
    request: Request,
    max_gap: Annotated[int, Option(help="The most letters to try for a [#].")] = RestoreOptions.max_gap,
    beam: Annotated[int, Option(help="Readings kept at each step of the search.")] = RestoreOptions.beam,
    top: Annotated[int, Option(help="Readings given for each lacuna.")] = RestoreOptions.top,
    notation: Annotated[
        str | None,
        Option(metavar="editorial|model", help="Read editors' dashes, ellipses and brackets, or only [-] and [#]."),
    ] = None,
    mask_brackets: Annotated[
        bool, Option("--mask-brackets", help="With editorial notation, restore the letters in brackets anew.")
    ] = False,
) -> None:
    """Restore lost letters, and date and place the text. [-] is one lost letter, [#] an unknown number.

    Formats: jsonl, csv, text, tei, html.
    """
    if notation is not None:
        check_choice("notation", notation, ("editorial", "model"))
    if mask_brackets and notation != "editorial":
        raise UsageError("--mask-brackets needs --notation editorial")
    options = {"max_gap": max_gap, "beam": beam, "top": top}
    _run("restore", request, options, notation=notation or "check", mask_brackets=mask_brackets)


def embed(
    request: Request,
    score: Annotated[bool, Option("--score", help="Give each text's bits per character.")] = False,
) -> None:
    """Give each word a vector. With -o vectors.npy, the vectors go there and their index to standard output.

    Formats: jsonl, csv, html.
    """
    _run("embed", request, {"score": score})


def _run(task: str, request: Request, options: dict[str, Any], **reading: Any) -> None:
    from tachygraph.cli.running import run

    raise typer.Exit(run(task, request, options, **reading))


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer has no option whose value may be left out, so `--ray` alone is given one here."""
        args = list(args)
        for index in reversed(range(args.index("--") if "--" in args else len(args))):
            is_value = args[index - 1 : index] == ["--text"]
            if args[index] == "--ray" and not is_value and not _ADDRESS.fullmatch("".join(args[index + 1 : index + 2])):
                args[index] = f"--ray={os.environ.get('RAY_ADDRESS') or 'local'}"
        return super().parse_args(ctx, args)


def _with_shared_options(function: Callable[..., None]) -> Callable[..., None]:
    shared = dict(inspect.signature(Request).parameters)
    if function is linebreaks:
        del shared["lines"]
    own = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(function).parameters.values()][1:]

    def command(**values: Any) -> None:
        function(Request(**{name: values.pop(name) for name in shared}), **values)

    first = list(shared).index("input_format")
    parameters = [*list(shared.values())[:first], *own, *list(shared.values())[first:]]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__doc__ = function.__doc__
    return command


def register(app: typer.Typer) -> None:
    for function in (sections, entities, linebreaks, restore, embed):
        app.command(function.__name__, cls=_Command)(_with_shared_options(function))
