"""The models to time, each with its corpus."""

import hashlib
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tachygraph.bundle import Bundle
from tachygraph.errors import UsageError, needs_extra
from tachygraph.parity import QUANTISED
from tachygraph.sources import DEMO, find_bundle
from tachygraph.tasks import TASKS
from tachygraph.tasks.base import Text
from tachygraph_bench import processes
from tachygraph_bench.caching import once
from tachygraph_bench.corpus import joined
from tachygraph_bench.options import Options
from tachygraph_bench.plugin import Setup
from tachygraph_bench.tasks import plugin_for
from tachygraph_kernels import machine

_BUILD_SECONDS = 3600
_CALIBRATION = 32


@dataclass(frozen=True, kw_only=True)
class Subject:
    setup: Setup
    texts: list[Text]
    """Shuffled by the seed, so that any first part is a fair sample."""
    about: dict[str, Any]
    """For the results."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _corpus(task: str, options: Options) -> tuple[list[Text], str]:
    plugin = plugin_for(task)
    path = options.data / plugin.data if options.data else options.input
    if path and not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    texts = [text for text in (plugin.read(path) if path else plugin.corpus(options.seed)) if joined(text).strip()]
    if not texts:
        raise UsageError(f"{path} has no text for {task}")
    random.Random(options.seed).shuffle(texts)
    return texts, plugin.data if options.data else path.name if path else "a generated corpus"


def _subject(bundle: Bundle, sources: Sequence[Path], options: Options, corpus: tuple[list[Text], str]) -> Subject:
    manifest, plugin = bundle.manifest, plugin_for(bundle.manifest.task)
    setup = Setup(
        task=manifest.task,
        bundle=bundle.path.resolve(),
        sources=tuple(sources),
        device=options.place,
        threads=options.threads or machine.cpus(),
        cache=machine.cache_folder() / "bench" / "peers" / digest(sources, options.standins or bundle.digest),
        seed=options.seed,
        standin=bool(options.standins),
        trust_remote_code=options.trust_remote_code or bool(options.standins),  # a stand-in's code is ours
    )
    weights = f"{options.standins} stand-in" if options.standins else "demo" if manifest.demo else "checkpoint"
    about = {"task": manifest.task, "weights": weights, "source": manifest.source, "revision": manifest.revision}
    about |= {"corpus": corpus[1], "unit": plugin.unit, "short": plugin.short}
    return Subject(setup=setup, texts=corpus[0], about=about)


def named(options: Options) -> list[Subject]:
    """The user's models. With only tasks named, their published models."""
    if len(options.tasks) > 1 and set(options.models) - {DEMO}:
        raise UsageError("a model has one task: name several only with --standins or demo")
    subjects = []
    for model in options.models or (None,):
        for task in options.tasks or (tuple(TASKS) if model == DEMO else (None,)):
            bundle = find_bundle(model, task, trust_remote_code=options.trust_remote_code)
            sources = _local(options.checkpoints or _exported_from(model, bundle))
            subjects.append(_subject(bundle, sources, options, _corpus(bundle.manifest.task, options)))
    return subjects


def _exported_from(model: str | None, bundle: Bundle) -> Sequence[str]:
    if model is None:
        return TASKS[bundle.manifest.task].published
    return () if model == DEMO or Path(model) == bundle.path else (model,)


def _local(names: Sequence[str]) -> list[Path]:
    if not names or not find_spec("huggingface_hub"):
        return [Path(name).resolve() for name in names]
    from tachygraph_export.checkpoint import fetch

    return [checkpoint.file or checkpoint.folder for checkpoint in map(fetch, names)]


def _code(package: str, task: str) -> str:
    """Identifies the code that makes this task's files, so that a cached folder is never stale."""
    spec = find_spec(package)
    root = Path(spec.origin).parent if spec and spec.origin else Path(package)
    own = {task, "tokens"} if task in ("entities", "sections") else {task}
    others = {*TASKS, "tokens"} - own
    files = [
        file for file in sorted(root.rglob("*.py")) if others.isdisjoint(file.relative_to(root).with_suffix("").parts)
    ]
    return digest([file.read_bytes() for file in files])


def standin(task: str, options: Options, threads: int) -> Subject:
    """Built and exported on first use, in another process."""
    corpus = _corpus(task, options)
    tokenizer = options.tokenizer if task == "sections" else None
    if tokenizer and not (tokenizer / "tokenizer.json").is_file():
        raise UsageError(f"{tokenizer} has no tokenizer.json")
    given = tokenizer and (tokenizer / "tokenizer.json").read_bytes()
    key = digest(options.seed, corpus[0], given, _code("tachygraph_bench.standins", task))
    folder = machine.cache_folder() / "bench" / "standins" / f"{task}-{options.standins}-{key}"
    checkpoint = folder / "checkpoint" / f"standin-{task}"
    bundle = folder / f"bundle-{digest(_code('tachygraph_export', task), _quantised(task, options))}" / checkpoint.name
    if not bundle.exists():
        texts = [joined(text, "\n") for text in corpus[0]]
        arguments = task, options, threads, texts, tokenizer, checkpoint, bundle
        list(processes.stream(_build, *arguments, forked=True, timeout=_BUILD_SECONDS))
    subject = _subject(Bundle.open(bundle), _sources(checkpoint), options, corpus)
    if task == "sections":
        subject.about["tokenizer"] = tokenizer.resolve().name if tokenizer else "trained on the corpus"
    return subject


def _quantised(task: str, options: Options) -> str | None:
    return options.precision if options.precision in QUANTISED and task != "embed" else None  # an LSTM has no 8 bits


def _sources(checkpoint: Path) -> list[Path]:
    return [checkpoint / name for name in (checkpoint.parent / "sources").read_text().splitlines()]


def _build(
    task: str, options: Options, threads: int, texts: list[str], tokenizer: Path | None, checkpoint: Path, bundle: Path
) -> Iterator[None]:
    with needs_extra("export", "building a stand-in"):
        import torch

        from tachygraph_bench.standins import write_checkpoint
        from tachygraph_export.pipeline import export
    torch.set_num_threads(threads)
    with once(checkpoint.parent) as new:
        if new:
            extra = {"tokenizer": tokenizer} if tokenizer else {}
            size: Any = options.standins
            sources = write_checkpoint(task, new / checkpoint.name, size=size, seed=options.seed, texts=texts, **extra)
            (new / "sources").write_text("\n".join(str(each.relative_to(new / checkpoint.name)) for each in sources))
    with once(bundle.parent) as new:
        if new:
            # Calibrated on the corpus's end, which a CPU does not get to time.
            precision = _quantised(task, options)
            bits: Any = {"precision": precision, "calibration": texts[-_CALIBRATION:]} if precision else {}
            export(_sources(checkpoint), new / bundle.name, task=task, trust_remote_code=True, tensorrt=False, **bits)
    yield from ()
