import gzip
import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tachygraph.corpus import destination


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def saved(output):
    journal = Path(f"{output}.resume")
    return json.loads(journal.read_bytes())["tally"]["documents"] if journal.exists() else 0


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_after_a_kill_every_document_comes_exactly_once(command, cli, corpus, stop):
    arguments = "entities", corpus(2500), "-o", "out.jsonl"
    with subprocess.Popen(command(*arguments)) as running:
        while not saved("out.jsonl") and running.poll() is None:
            time.sleep(0.005)
        running.send_signal(stop)
    assert running.returncode
    assert not Path("out.jsonl").exists()
    with Path("out.jsonl.partial").open("ab") as file:
        file.write(b'{"id": "a row cut sh')

    done = saved("out.jsonl")
    assert f"going on after {done:,} document" in cli(*arguments, "--resume").err
    assert [row["id"] for row in read_rows("out.jsonl")] == list(range(2500))
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "out.jsonl"]


def test_after_the_disk_is_full(process, cli, corpus):
    arguments = "entities", corpus(200), "-o", "out.jsonl"
    failed = process(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    assert (failed.status, Path("out.jsonl").exists()) == (1, False)
    assert "--resume" in failed.err
    assert "Traceback" not in failed.err
    assert cli(*arguments, "--resume").status == 0
    assert [row["id"] for row in read_rows("out.jsonl")] == list(range(200))


@pytest.mark.parametrize("name", ["out.csv", "out.html", "out.xml", "out.conll.gz"])
def test_a_resumed_file_equals_an_unbroken_one(cli, stopped, write_rows, name):
    rows = [{"text": None}, *({"id": number, "text": "πυροῦ ἀρτάβας δύο"} for number in range(11))]
    arguments = "entities", write_rows(rows), "--batch-tokens", 1
    assert cli(*arguments, "-o", f"whole-{name}").status == 3
    stopped(5, *arguments, "-o", name)
    assert saved(name)
    assert cli(*arguments, "-o", name, "--resume").status == 3  # the bad document before the stop still counts
    unpack = gzip.decompress if name.endswith(".gz") else bytes
    assert unpack(Path(name).read_bytes()) == unpack(Path(f"whole-{name}").read_bytes())


def test_resumed_vectors_come_with_their_whole_index(cli, stopped, write_rows):
    source = write_rows({"text": "ein wîp " * number} for number in range(1, 9))
    whole = cli("embed", source, "-o", "whole.npy")
    stopped(4, "embed", source, "-o", "out.npy")
    with pytest.raises(ValueError, match=r"pickle|magic"):
        np.load("out.npy.partial")
    assert cli("embed", source, "-o", "out.npy", "--resume").rows == whole.rows
    np.testing.assert_allclose(np.load("out.npy"), np.load("whole.npy"), atol=1e-5)


def test_resume_refuses_what_has_changed(cli, stopped, corpus, tiny_bundle):
    arguments = "entities", corpus(9), "-o", "out.jsonl"
    stopped(4, *arguments)
    kept = Path("out.jsonl.partial").read_bytes()

    def refusal(*given):
        result = cli(*given)
        assert (result.status, Path("out.jsonl.partial").read_bytes()) == (2, kept)
        return result.err

    assert "add --resume to finish it" in refusal(*arguments)
    assert "changed: options" in refusal(*arguments, "--resume", "--aggregation", "max")
    assert "changed: model" in refusal("sections", *arguments[1:], "--resume")
    Path("more.txt").write_text("a")
    assert "changed: inputs" in refusal(*arguments, "more.txt", "--resume")
    assert cli(*arguments, "--restart").status == 0
    assert len(read_rows("out.jsonl")) == 9


def test_resume_refuses_a_partial_file_that_was_cut(cli, stopped, corpus):
    arguments = "entities", corpus(9), "-o", "out.jsonl"
    stopped(4, *arguments)
    Path("out.jsonl.partial").write_bytes(b"{")
    assert "was cut" in cli(*arguments, "--resume").err


def test_a_stopped_run_leaves_the_earlier_output_and_marks_a_stream(stopped, corpus):
    Path("out.jsonl").write_text("earlier")
    stopped(2, "entities", corpus(9), "-o", "out.jsonl")
    assert Path("out.jsonl").read_text() == "earlier"
    assert "incomplete" in stopped(2, "entities", "in.jsonl").rows[-1]["error"]


def test_two_runs_do_not_share_an_output(process):
    with destination.exclusive(Path("out.csv").resolve()):
        assert "another run is writing" in process("entities", "--text", "a", "-o", "out.csv").err


def test_results_come_before_the_input_ends(command):
    """An endless input can only work if neither documents nor results pile up."""
    rows = 'import itertools\nfor n in itertools.count(): print(\'{"id": %d, "text": "a b"}\' % n)'
    with subprocess.Popen([sys.executable, "-c", rows], stdout=subprocess.PIPE) as source:
        with subprocess.Popen(command("entities"), stdin=source.stdout, stdout=subprocess.PIPE) as running:
            ids = [json.loads(running.stdout.readline())["id"] for _ in range(1000)]
            running.kill()
        source.kill()
    assert ids == list(range(1000))
