"""`tachygraph bench`."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tachygraph.cli import loading
from tachygraph.errors import UsageError, needs_extra
from tachygraph.options import check_choice

if TYPE_CHECKING:
    from tachygraph_bench.records import Results

log = logging.getLogger("tachygraph")

_MEASURES = "latency, corpus, network (the grid, network alone), text (the grid, end to end), cli, serving; or all."


def register(app: typer.Typer) -> None:
    app.command()(bench)


def _names(given: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in (given or "").split(",") if name.strip()))


def _numbers(option: str, given: str) -> tuple[int, ...]:
    names = _names(given)
    if not names or not all(name.isdecimal() for name in names):
        raise UsageError(f"--{option} takes whole numbers with commas between them, not {given!r}")
    return tuple(dict.fromkeys(map(int, names)))


def bench(
    models: Annotated[
        list[str] | None,
        Argument(metavar="[MODEL]...", help="Bundles, checkpoints or demo. Results files with --report or --compare."),
    ] = None,
    standins: Annotated[str | None, Option(metavar="full|tiny", help="Time random weights: no download.")] = None,
    task: Annotated[str | None, Option(metavar="TASK,...", help="Which stand-ins, demo or published models.")] = None,
    checkpoint: Annotated[list[str] | None, Option(help="What a bundle was exported from, for the peers.")] = None,
    tokenizer: Annotated[
        Path | None, Option(help="A folder with XLM-R's tokenizer, for the sections stand-in.")
    ] = None,
    corpus: Annotated[Path | None, Option("--input", help="The corpus. By default, generated text.")] = None,
    data: Annotated[Path | None, Option(help="A folder with a corpus for each task.")] = None,
    project: Annotated[Path | None, Option(help="A checkout or wheel, whose installed size to measure.")] = None,
    peers: Annotated[str, Option(metavar="all|none|[TASK:]NAME,...", help="What to time beside tachygraph.")] = "all",
    measure: Annotated[str | None, Option(metavar="NAME,...", help=_MEASURES)] = None,
    batch: Annotated[str | None, Option(metavar="N,...", help="The grid's batch sizes.")] = None,
    length: Annotated[str | None, Option(metavar="N,...", help="The grid's lengths.")] = None,
    seconds: Annotated[float | None, Option(help="For one measurement. By default 6 on a CPU, 1.5 on a GPU.")] = None,
    rounds: Annotated[int, Option(help="Go through the systems this often, and keep the best round of each.")] = 1,
    timeout: Annotated[float, Option(help="Give up on a measurement after this many seconds.")] = 600,
    seed: Annotated[int, Option(help="Of stand-ins, generated text and samples.")] = 0,
    device: loading.Device = "auto",
    backend: loading.Backend = "auto",
    precision: loading.Precision = "auto",
    threads: loading.Threads = None,
    batch_tokens: loading.BatchTokens = None,
    trust_remote_code: loading.TrustRemoteCode = False,
    output: Annotated[Path | None, Option("-o", "--output", help="A JSON file, written as results come.")] = None,
    form: Annotated[str, Option("--format", metavar="table|markdown|json", help="Of standard output.")] = "table",
    plots: Annotated[Path | None, Option(help="A folder for SVG charts.")] = None,
    prepare: Annotated[bool, Option("--prepare", help="Only fill the caches, in parallel.")] = False,
    report: Annotated[bool, Option("--report", help="Show results files again.")] = False,
    compare: Annotated[bool, Option("--compare", help="Compare two results files.")] = False,
) -> None:
    """Time a model beside its peers, and check the answers."""
    from tachygraph_bench import runner
    from tachygraph_bench.options import GRID, MEASURES, Options
    from tachygraph_bench.records import Results

    check_choice("format", form, ("table", "markdown", "json"))
    if plots:
        with needs_extra("bench", "--plots"):
            import tachygraph_bench.plots  # noqa: F401  # before the run, which may be long
    if report or compare:
        if not models or (compare and len(models) != 2) or form == "json" or output:
            raise UsageError("--report takes results files and --compare two; they print a table or markdown")
        runs = [(Path(name).stem, Results.load(Path(name))) for name in models]
        _show(runs, form, plots, compare=compare)
        return
    if output and (output.is_dir() or not output.parent.is_dir() or not os.access(output.parent, os.W_OK)):
        raise UsageError(f"-o needs the name of a file in a folder that exists and can be written, not {output}")
    if output and output.exists() and output.stat().st_size:
        try:
            Results.load(output)
        except UsageError:
            raise UsageError(f"{output} exists and does not hold results: choose another name") from None

    asked = _names(measure) if measure is not None else ("latency", "corpus", *(GRID if batch or length else ()))
    grid: dict[str, Any] = {"batches": _numbers("batch", batch)} if batch is not None else {}
    grid |= {"lengths": _numbers("length", length)} if length is not None else {}
    options = Options(
        models=tuple(models or ()),
        tasks=_names(task),
        standins=standins,
        tokenizer=tokenizer,
        checkpoints=tuple(checkpoint or ()),
        input=corpus,
        data=data,
        project=project,
        peers=_names(peers),
        measures=MEASURES if "all" in asked else asked,
        seconds=seconds,
        rounds=rounds,
        timeout=timeout,
        seed=seed,
        device=device,
        backend=backend,
        precision=precision,
        threads=threads,
        batch_tokens=batch_tokens,
        trust_remote_code=trust_remote_code,
        **grid,
    )
    if prepare:
        faults = runner.prepare(options)
        for fault in faults:
            log.error("%s, %s: %s", fault.model, fault.system, fault.note)
    else:
        results = runner.run(options, output)
        _show([(output.stem if output else "results", results)], form, plots)
        faults = [record for record in results.records if record.status in ("failed", "wrong")]
    if faults:
        raise typer.Exit(1)


def _show(runs: list[tuple[str, "Results"]], form: str, plots: Path | None, *, compare: bool = False) -> None:
    from tachygraph_bench import rendering, tables

    if form == "json":
        print(runs[0][1].json(), end="")
    else:
        shown = (
            [tables.comparison(runs[0][1], runs[1][1])]
            if compare
            else [t for _, run in runs for t in tables.tables(run)]
        )
        if form == "markdown":
            print(rendering.markdown(shown), end="")
        else:
            rendering.show(shown)
    if plots:
        from tachygraph_bench.plots import write

        for path in write(runs, plots):
            log.info("wrote %s", path)
