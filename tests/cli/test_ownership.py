"""A run deletes and overwrites only what tachygraph wrote, and loses none of its own work."""

import errno
from pathlib import Path

import pytest

from tachygraph.corpus import engine, ledger
from tachygraph.corpus.journal import Journal
from xml_formats.made import tei

FOLDER = "sections", "in", "--format", "tei", "-o", "out"
COMMANDS = {
    "out.csv": ("sections", "in", "-o", "out.csv"),
    "out.html.gz": ("sections", "in", "-o", "out.html.gz"),
    "out.npy": ("embed", "in", "-o", "out.npy"),
    "out.xml": ("sections", "in/a.xml", "-o", "out.xml"),
    "out": FOLDER,
}


@pytest.fixture(autouse=True)
def editions(in_own_folder):
    Path("in/sub").mkdir(parents=True)
    for name in ("a", "b", "sub/c", "sub/d"):
        Path(f"in/{name}.xml").write_bytes(tei(f"<p>In nomine domini {name}</p>"))


def everything():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def correct(name):
    data = Path(name).read_bytes() + b"<!-- corrected -->"
    Path(name).write_bytes(data)
    return data


@pytest.mark.parametrize("flags", [(), ("--restart",), ("--resume",), ("--overwrite",)])
@pytest.mark.parametrize(
    ("output", "own"),
    [
        ("out", "out.partial/a.xml"),
        ("out", "out.partial"),
        ("out.csv", "out.csv.partial"),
        ("out.csv", "out.csv.resume"),
        ("out.npy", "out.npy.index.partial"),
    ],
)
def test_a_file_of_the_users_under_a_working_name_is_kept(cli, output, own, flags):
    Path(own).parent.mkdir(exist_ok=True)
    Path(own).write_text("mine")
    before = everything()
    result = cli(*COMMANDS[output], *flags)
    assert (result.status, everything()) == (2, before)
    assert "is in the way" in result.err


@pytest.mark.parametrize("own", ["out.partial/notes.txt", "out.partial/a.xml"])
def test_restart_discards_only_the_stopped_runs_own_files(cli, stopped, own):
    stopped(3, *FOLDER)
    Path(own).write_text("mine")
    before = everything()
    assert (cli(*FOLDER, "--restart").status, everything()) == (2, before)
    Path(own).unlink()
    assert cli(*FOLDER, "--restart").status == 0
    assert sorted(map(str, Path().iterdir())) == ["in", "out"]


def test_running_again_keeps_corrected_and_foreign_editions_and_renews_the_rest(cli):
    Path("out").mkdir()
    Path("out/b.xml").write_text("mine")
    assert cli(*FOLDER).status == 3
    corrected = correct("out/a.xml")
    Path("in/sub/c.xml").write_bytes(tei("<p>Actum</p>"))
    result = cli(*FOLDER)
    assert (result.status, Path("out/a.xml").read_bytes(), Path("out/b.xml").read_text()) == (3, corrected, "mine")
    assert "a.xml is kept" in result.err
    assert b"Actum" in Path("out/sub/c.xml").read_bytes()
    assert cli(*FOLDER, "--overwrite").status == 0
    assert b"corrected" not in Path("out/a.xml").read_bytes()
    assert sorted(map(str, Path().iterdir())) == ["in", "out"]


@pytest.mark.parametrize(("output", "copy"), [("out", "out/a.xml"), ("out.xml", "out.xml")])
def test_the_old_copy_of_an_edition_that_has_become_bad_is_named(cli, output, copy):
    cli(*COMMANDS[output])
    old = Path(copy).read_bytes()
    Path("in/a.xml").write_text("<TEI>")
    result = cli(*COMMANDS[output])
    assert (result.status, Path(copy).read_bytes()) == (3, old)
    assert any(copy in line and "left from before" in line for line in result.err.splitlines())


@pytest.mark.parametrize("name", ["out.csv", "out.npy", "out.xml", "stripped.xml"])
def test_a_file_is_replaced_until_someone_changes_it(cli, name):
    arguments = COMMANDS.get(name, ("strip", "in/a.xml", "-o", name))
    assert cli(*arguments).status == 0
    old = Path(name).read_bytes()
    Path("in/a.xml").write_bytes(tei("<p>Actum</p>"))
    assert cli(*arguments).status == 0
    assert Path(name).read_bytes() != old
    correct(name)
    before = everything()
    result = cli(*arguments)
    assert (result.status, everything()) == (2, before)
    assert "was changed after tachygraph wrote it" in result.err
    assert cli(*arguments, "--overwrite").status == 0
    assert b"corrected" not in Path(name).read_bytes()


@pytest.mark.parametrize("task", ["sections", "strip"])
def test_an_unknown_edition_is_replaced_only_by_the_same_bytes(cli, task):
    Path("same.xml").write_bytes(cli(task, "in/a.xml", *(("--format", "tei") if task != "strip" else ())).out.encode())
    assert cli(task, "in/a.xml", "-o", "same.xml").status == 0
    before = Path("in/b.xml").read_bytes()
    assert (cli(task, "in/a.xml", "-o", "in/b.xml").status, Path("in/b.xml").read_bytes()) == (2, before)


@pytest.mark.parametrize("name", ["out.csv", "out.html.gz", "out.npy"])
def test_a_correction_is_kept_when_the_cache_is_lost(cli, monkeypatch, name):
    arguments = COMMANDS[name]
    cli(*arguments)
    results = Path(name).read_bytes()
    monkeypatch.setattr(ledger, "in_cache", lambda _: Path("second cache"))
    assert cli(*arguments).status == 0
    corrected = correct(name)
    Path("second cache").unlink()
    result = cli(*arguments)
    assert (result.status, Path(name).read_bytes()) == (2, corrected)
    assert "no record" in result.err
    monkeypatch.setattr(engine.Processor, "finish", None)  # no document may be run again
    assert (cli(*arguments, "--resume", "--overwrite").status, Path(name).read_bytes()) == (0, results)


def test_a_correction_during_the_run_is_kept_and_so_are_the_results(cli, monkeypatch):
    arguments, real = COMMANDS["out.csv"], engine.run
    cli(*arguments)
    results = Path("out.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(engine, "run", lambda *given: correct("out.csv") and real(*given))
        assert cli(*arguments).status == 2
    assert Path("out.csv").rename("mine.csv").read_bytes().endswith(b"corrected -->")
    assert (cli(*arguments, "--resume").status, Path("out.csv").read_bytes()) == (0, results)


@pytest.mark.parametrize("stop", ["locked", "after the rename"])
@pytest.mark.parametrize("output", COMMANDS)
def test_a_stop_at_the_last_step_costs_no_document(cli, monkeypatch, output, stop):
    arguments, replace = COMMANDS[output], Path.replace

    def locked(self, target):
        if target.name in (output, "b.xml"):
            raise PermissionError(errno.EACCES, "it is open in another program")
        return replace(self, target)

    def killed(_):
        raise KeyboardInterrupt

    whole = cli(*arguments)
    expected = everything()
    with monkeypatch.context() as patch:
        patch.setattr(*((Path, "replace", locked) if stop == "locked" else (Journal, "remove", killed)))
        failed = cli(*arguments)
    assert failed.status
    assert "--resume" in failed.err
    monkeypatch.setattr(engine.Processor, "finish", None)  # no document may be run again
    resumed = cli(*arguments, "--resume")
    assert (resumed.status, resumed.out, everything()) == (0, whole.out, expected)


def test_a_new_folder_that_has_its_name_already_is_finished_by_resume(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "remove", lambda _: Path("missing").unlink())
        assert cli(*FOLDER).status == 1
    assert cli(*FOLDER, "--resume").status == 0
    assert (sorted(map(str, Path().iterdir())), len(list(Path("out").rglob("*.xml")))) == (["in", "out"], 4)


def test_a_folder_on_another_volume_is_filled(cli, monkeypatch):
    replace = Path.replace

    def within_a_volume(self, target):
        if "out.partial" in self.parts:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(self, target)

    Path("out").mkdir()
    monkeypatch.setattr(Path, "replace", within_a_volume)
    assert cli(*FOLDER).status == 0
    assert (sorted(map(str, Path().iterdir())), len(list(Path("out").rglob("*.xml")))) == (["in", "out"], 4)


@pytest.mark.parametrize("mistake", [("--text-field", "txet"), ("--id-field", "di"), ("--encoding", "utf-16")])
@pytest.mark.parametrize(
    "given",
    [("entities", "a.csv", "-o", "out.html"), ("embed", "a.jsonl", "-o", "out.npy")],
    ids=lambda each: each[-1],
)
def test_nothing_but_errors_replaces_no_output(cli, write_rows, given, mistake):
    Path("a.csv").write_text("text\na\n")
    write_rows([{"text": "a"}, {"text": "b"}], "a.jsonl")
    cli(*given)
    before = everything()
    result = cli(*given, *mistake)
    assert (result.status, everything()) == (3, before)
    assert "no document could be run" in result.err


def test_a_mistyped_field_replaces_no_output_where_other_files_would_run(cli, write_rows):
    arguments = "sections", "in", write_rows([{"text": "a"}]), "-o", "out.csv"
    cli(*arguments)
    before = everything()
    assert (cli(*arguments, "--text-field", "txet").status, everything()) == (2, before)
    assert cli(*arguments, "--text-field", "text").status == 0
