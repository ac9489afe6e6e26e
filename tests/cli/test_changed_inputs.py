"""A run knows its inputs by their content."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from tachygraph.corpus import engine, workers
from tachygraph.formats import xml
from tachygraph.formats.read import inputs, read, watched
from tachygraph.formats.read.base import Failure, ReadOptions
from tachygraph.formats.read.finding import find_inputs
from tachygraph.tasks import TASKS
from xml_formats.made import tei

ROWS = {"a.jsonl": ("", '{{"text": "{}"}}\n'), "a.csv": ("text\n", "{}\n"), "a.txt": ("", "{}\n")}
ROWS["a.jsonl.gz"] = ROWS["a.jsonl"]


def content(name, numbers):
    head, row = ROWS[name]
    data = (head + "".join(row.format(f"{number:0100}") for number in numbers)).encode()
    return gzip.compress(data, 0, mtime=0) if name.endswith(".gz") else data


def rewrite(name, data):
    """In place, with the same size and time."""
    before = Path(name).stat()
    assert len(data) == before.st_size
    with Path(name).open("r+b") as file:
        file.write(data)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def reading(monkeypatch):
    """`reading(name)` gives the documents of a file of 2,000 rows that takes many reads."""
    monkeypatch.setattr(inputs, "BUFFER", 4096)

    def begin(name):
        Path(name).write_bytes(content(name, range(2000)))
        (source,) = find_inputs([name], kind=None, encoding=None, has_fields=False)
        items = read(source, ReadOptions(spec=TASKS["entities"], lines=True))
        assert int(next(items).text) == 0
        return items

    return begin


@pytest.mark.parametrize("name", ROWS)
def test_a_file_that_is_rewritten_gives_no_row_of_the_new_version(reading, name):
    items = reading(name)
    rewrite(name, content(name, reversed(range(2000))))
    *rows, last = items
    assert [int(row.text) for row in rows] == list(range(1, len(rows) + 1))
    assert "changed during the run" in last.message


def test_a_change_is_found_even_if_no_time_shows_it(reading, monkeypatch):
    monkeypatch.setattr(watched.WatchedFile, "_current_stamp", lambda _: (0, 0, 0))
    items = reading("a.jsonl")
    rewrite("a.jsonl", content("a.jsonl", reversed(range(2000))))
    assert "changed during the run" in list(items)[-1].message


def test_a_file_that_is_cut_short_is_not_taken_for_a_shorter_one(reading):
    items = reading("a.txt")
    os.truncate("a.txt", 101 * 1000)
    assert isinstance(list(items)[-1], Failure)


@pytest.mark.parametrize("harmless", [lambda: os.utime("a.csv", (1, 1)), lambda: Path("other").replace("a.csv")])
def test_a_file_that_is_touched_or_replaced_is_read_whole(reading, harmless):
    Path("other").write_text("text\nnew\n")
    items = reading("a.csv")
    harmless()
    assert [int(row.text) for row in items] == list(range(1, 2000))


@pytest.mark.parametrize("processes", [False, True])
def test_an_edition_that_is_saved_during_the_run_is_a_bad_document(cli, monkeypatch, processes):
    monkeypatch.setattr(workers, "WORTHWHILE_BYTES", 0 if processes else 1 << 30)
    Path("in").mkdir()
    for name in "ab":
        Path(f"in/{name}.xml").write_bytes(tei("<p>In nomine domini</p>"))
    real = engine.run

    def saving(*given):
        pieces = list(real(*given))
        rewrite("in/a.xml", tei("<p>Ego Odo dono nos</p>"))
        yield from pieces

    monkeypatch.setattr(engine, "run", saving)
    result = cli("sections", "in", "--format", "tei", "-o", "out", "--threads", 2)
    assert (result.status, [each.name for each in Path("out").glob("*.xml")]) == (3, ["b.xml"])
    assert "in/a.xml: the file was changed during the run" in result.err


@pytest.mark.parametrize("name", ROWS)
def test_resume_refuses_other_content_of_the_same_size_and_time(cli, stopped, name):
    arguments = "entities", name, "--lines", "-o", "out.jsonl"
    Path(name).write_bytes(content(name, range(9)))
    stopped(4, *arguments)
    kept = Path("out.jsonl.partial").read_bytes()
    rewrite(name, content(name, reversed(range(9))))
    refused = cli(*arguments, "--resume")
    assert (refused.status, Path("out.jsonl.partial").read_bytes()) == (2, kept)
    assert "the content of the inputs has changed" in refused.err

    Path(name).write_bytes(content(name, range(9)))  # with a new time
    assert cli(*arguments, "--resume").status == 0
    assert Path("out.jsonl").read_text() == cli(*arguments[:3]).out


def test_resume_minds_only_the_editions_that_are_finished(cli, stopped):
    Path("in").mkdir()
    for name in "abcd":
        Path(f"in/{name}.xml").write_bytes(tei("<p>In nomine domini</p>"))
    arguments = "sections", "in", "--format", "tei", "-o", "out"
    stopped(3, *arguments)
    rewrite("in/a.xml", tei("<p>Ego Odo dono nos</p>"))
    assert cli(*arguments, "--resume").status == 2
    rewrite("in/a.xml", tei("<p>In nomine domini</p>"))
    Path("in/d.xml").write_bytes(tei("<p>Ego Odo</p>"))
    assert cli(*arguments, "--resume").status == 0
    assert all(xml.strip(Path("out", each.name).read_bytes()) == each.read_bytes() for each in Path("in").iterdir())


def test_resume_refuses_a_file_that_can_be_read_only_now(cli, stopped, write_rows):
    Path("in").mkdir()
    Path("in/a.jsonl").symlink_to("../away.jsonl")
    write_rows([{"text": "b"}] * 5, "in/b.jsonl")
    stopped(3, "entities", "in", "-o", "out.jsonl")
    write_rows([{"text": "a"}] * 2, "away.jsonl")
    assert cli("entities", "in", "-o", "out.jsonl", "--resume").status == 2


@pytest.fixture
def editions():
    Path("in").mkdir()
    for name in "ab":
        Path(f"in/{name}.xml").write_bytes(tei("<p>la cuen<lb/>ta</p>"))
    return ["in/a.xml", "in/b.xml"]


@pytest.mark.parametrize("output", ["in/r.jsonl", "in/r.csv.gz", "in/r.txt", "in/out/ --format tei"])
def test_an_earlier_output_is_not_read_as_more_documents(cli, editions, output):
    for _ in range(2):
        assert cli("linebreaks", "in", "-o", *output.split()).status == 0
    result = cli("linebreaks", "in")
    assert [row["id"] for row in result.rows] == editions
    assert "earlier output" in result.err


@pytest.mark.parametrize("task", ["entities", "sections", "linebreaks", "restore", "embed"])
def test_results_that_the_shell_redirected_are_known_by_their_content(cli, task):
    Path("in").mkdir()
    Path("in/a.txt").write_text('ein "wîp"', encoding="utf-8")
    Path("in/gold.jsonl").write_text(json.dumps({"id": "gold", "text": "a", "entities": []}, separators=",:") + "\n")
    for format, result in {each: cli(task, "in", "--format", each) for each in ("jsonl", "csv")}.items():
        Path(f"in/results.{format}").write_bytes(result.out.encode())
    assert [row["id"] for row in cli(task, "in").rows] == ["in/a.txt", "gold"]


def test_one_command_reads_what_another_wrote(cli, editions):
    Path("clean").mkdir()
    Path("clean/own.txt").write_text("a")
    cli("linebreaks", "in", "-o", "clean/book.jsonl")
    assert [row["id"] for row in cli("entities", "clean").rows] == [*editions, "clean/own.txt"]
    cli("linebreaks", "in", "--format", "tei", "-o", "in/out")
    assert len(cli("entities", "in/out").rows) == 2
    assert len(cli("entities", "in", "in/out/a.xml").rows) == 3
    shutil.move("in", "moved")
    assert len(cli("entities", "moved").rows) == 2


def test_a_file_that_exhausts_the_memory_is_one_bad_document(cli, editions, monkeypatch):
    real = xml.read

    def exhausting(data, task, path, **options):
        if path == editions[0]:
            raise MemoryError
        return real(data, task, path, **options)

    monkeypatch.setattr(xml, "read", exhausting)
    result = cli("entities", "in")
    assert (result.status, [row.get("error") for row in result.rows]) == (
        3,
        ["there is not enough memory for it", None],
    )
