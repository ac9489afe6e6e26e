import json
import logging
import subprocess
import sys
from typing import NamedTuple

import pytest

from tachygraph import cli as command_line
from tachygraph.corpus import engine
from tachygraph.errors import BackendError
from tachygraph_bench.standins.texts import greek


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.split("\n")[:-1]]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def arguments(tiny_bundle):
    def build(task, *rest):
        model = [] if task == "strip" else ["--model", str(tiny_bundle(task)), "--threads", "1", "--device", "cpu"]
        return [task, *model, *map(str, rest)]

    return build


@pytest.fixture
def cli(arguments, capfdbinary):
    """`cli(task, *arguments)` runs the command in this process, on the task's tiny stand-in."""

    def run(*given):
        argv, log = ["tachygraph", *arguments(*given)], logging.getLogger("tachygraph")
        capfdbinary.readouterr()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", argv)
            for name, value in {"handlers": [], "propagate": log.propagate, "level": log.level}.items():
                patch.setattr(log, name, value)
            command_line.main()
        out, err = capfdbinary.readouterr()
        return Outcome(ended.value.code or 0, out.decode(), err.decode())

    return run


@pytest.fixture
def command(arguments):
    """The same command, for a process of its own."""
    return lambda *given: [sys.executable, "-m", "tachygraph", *arguments(*given)]


@pytest.fixture
def process(command):
    def run(*given, **options):
        done = subprocess.run(command(*given), capture_output=True, timeout=300, check=False, **options)
        return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run


@pytest.fixture
def write_rows(tmp_path):
    def write(rows, name="in.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
        return name

    return write


@pytest.fixture
def corpus(write_rows):
    """`corpus(count)` is a JSON Lines file of short Greek texts with the ids 0, 1, ..."""

    def write(count, length=120):
        texts = [text[:length] for text in greek(40, 0)]
        return write_rows({"id": number, "text": texts[number % len(texts)]} for number in range(count))

    return write


@pytest.fixture
def stopped(cli):
    """Runs a command whose device fails after some documents."""

    def stop(after, *arguments):
        real = engine.run

        def failing(*given):
            for number, piece in enumerate(real(*given)):
                if number == after:
                    raise BackendError("the device is gone")
                yield piece

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(engine, "run", failing)
            patch.setattr("tachygraph.corpus.run.CHECKPOINT_SECONDS", 0)
            result = cli(*arguments)
        assert result.status == 1
        return result

    return stop
