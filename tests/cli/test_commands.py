import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tachygraph

TEXTS = {
    "sections": "In nomine domini. Ego Odo dono terram meam. Actum in villa.",
    "entities": "ἔτους δεκάτου Πτολεμαῖος ἔχει πυροῦ ἀρτάβας δύο",
    "linebreaks": "la cuen-\nta del admi\nniſtrador",
    "restore": "поклоно ѿ [-]нуѳрѣѧ ко м[#]",
    "embed": "ein ſchoͤne wîp.",
}
OPTIONS = {
    "sections": {"min_span": 0},
    "entities": {"aggregation": "max"},
    "linebreaks": {"threshold": 0.0},
    "restore": {"max_gap": 2, "beam": 3, "top": 2},
    "embed": {"score": True},
}


@pytest.mark.parametrize("task", TEXTS)
def test_a_row_is_the_librarys_result(cli, tiny_bundle, task):
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in OPTIONS[task].items()
    ]
    with tachygraph.load(tiny_bundle(task), device="cpu", threads=1) as model:
        expected = [{"id": n, **model(text, **OPTIONS[task]).row()} for n, text in enumerate([TEXTS[task], ""], 1)]
    result = cli(task, "--text", TEXTS[task], "--text", "", *flags)
    assert (result.status, result.rows, result.err) == (0, expected, "")


@pytest.mark.parametrize(
    ("data", "ids"),
    [
        (b"one\ntwo\n", ["stdin"]),
        (b'{"id": 5, "text": "a"}\n', [5]),
        (gzip.compress(b"id;text\nx;a\ny;b\n"), ["x", "y"]),
    ],
    ids=["text", "jsonl", "csv.gz"],
)
def test_standard_input(process, data, ids):
    assert [row["id"] for row in process("entities", input=data).rows] == ids


def test_a_bad_document_keeps_its_place_and_the_rest_run(cli):
    Path("in.jsonl").write_text(
        '{"id": "a", "text": "x"}\n{oops\n{"id": "\\u001b[2J", "text": 1}\n{"id": "d", "text": "y"}'
    )
    result = cli("entities", "in.jsonl")
    assert result.status == 3
    assert [("error" in row, row.get("line")) for row in result.rows] == [
        (False, None),
        (True, 2),
        (True, 3),
        (False, None),
    ]
    assert "in.jsonl:2: not valid JSON" in result.err
    assert "2 of 4 documents" in result.err
    assert "\x1b" not in result.err


def test_a_document_that_the_model_refuses_is_reported(cli, write_rows):
    result = cli("embed", write_rows([{"words": ["a", ""]}, {"words": ["a b", "c"]}]))
    assert (result.status, len(result.rows[1]["vectors"])) == (3, 2)
    assert "in.jsonl:1: the list of words holds an empty string" in result.err


def test_restore_asks_what_several_lines_are(cli):
    Path("letters.txt").write_text("а[-]\nб[-]\n", encoding="utf-8")
    asked = cli("restore", "letters.txt")
    assert (asked.status, asked.out) == (2, "")
    assert "--lines" in asked.err
    assert [len(cli("restore", "letters.txt", flag).rows) for flag in ("--lines", "--whole")] == [2, 1]


def test_editorial_signs_need_their_option_and_keep_the_users_offsets(cli):
    text = "по[кл]онъ ѿ п--ра"
    refused = cli("restore", "--text", text)
    assert refused.status == 3
    assert "--notation editorial" in refused.err

    def lacunae(*flags):
        (row,) = cli("restore", "--text", text, "--beam", 1, "--top", 1, *flags).rows
        return [text[each["start"] : each["end"]] for each in row["lacunae"]]

    assert lacunae("--notation", "editorial") == ["п--ра"]
    assert lacunae("--notation", "editorial", "--mask-brackets") == ["по[кл]онъ", "п--ра"]
    assert lacunae("--notation", "model") == []


def test_vectors_go_to_a_file_and_their_index_to_standard_output(cli, write_rows, tiny_bundle):
    texts = ["ein wîp.", "", ["daz", "iſt"], "ſo " * 5000]
    rows = [{"text" if isinstance(text, str) else "words": text} for text in texts]
    result = cli("embed", write_rows(rows), "-o", "vectors.npy")
    assert [row["rows"] for row in result.rows] == [[0, 3], [3, 3], [3, 5], [5, 5005]]
    with tachygraph.load(tiny_bundle("embed"), device="cpu", threads=1) as model:
        expected = np.concatenate([each.vectors for each in model.pipe(texts)])
    np.testing.assert_array_equal(np.load("vectors.npy"), expected, strict=True)
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "vectors.npy"]


def test_vectors_that_do_not_fit_the_disk_are_refused_before_the_run(cli, tiny_bundle, monkeypatch):
    with tachygraph.load(tiny_bundle("embed"), device="cpu", threads=1) as model:
        one_vector = model("a").vectors.nbytes
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 3.5 * one_vector}))
    refused = cli("embed", "--text", "ein zwei drî vier", "-o", "vectors.npy")
    assert (refused.status, list(Path().iterdir())) == (1, [])
    assert "the vectors of 4 words need" in refused.err
    assert cli("embed", "--text", "ein zwei drî", "-o", "vectors.npy").status == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("entities", "--text", "a", "--format", "text"), "must be one of jsonl, csv, conll"),
        (("entities", "--text", "a", "-o", "out.xlsx"), "does not tell the format"),
        (("entities", "--text", "a", "-o", "out.npy"), "only the vectors of `embed`"),
        (("entities", "--text", "a", "-o", "missing/out.csv"), "does not exist"),
        (("entities", "--text", "a", "-o", ".", "--format", "csv"), "is a folder"),
        (("entities", "--text", "a", "-o", "new/", "--format", "tei"), "is a folder"),
        (("entities", "--text", "a", "-o", "new/"), "or add --format tei"),
        (("entities", "In nomine domini " * 20), "use --text"),
        (("entities", "--text", "two", "words"), "in quotes"),
        (("entities", "--text", "a", "--resume"), "needs the -o"),
        (("entities", "--ray", "missing.txt"), "missing.txt: no such file"),
        (("restore", "--text", "a", "--beam", 0), "beam must be"),
        (("restore", "--text", "a", "--mask-brackets"), "needs --notation editorial"),
    ],
)
def test_usage_errors(cli, given, message):
    result = cli(*given)
    assert (result.status, result.out, list(Path().iterdir())) == (2, "", [])
    assert message in result.err


def test_an_input_is_never_overwritten(cli, command):
    Path("corpus").mkdir()
    source, content = Path("corpus/in.jsonl"), json.dumps({"text": "a"})
    source.write_text(content)
    Path("link.jsonl").symlink_to(source)
    os.link(source, "twin.jsonl")
    for output in (source, "link.jsonl", "twin.jsonl"):
        assert "never overwritten" in cli("entities", "corpus", "-o", output).err
    with source.open("ab") as file:
        appended = subprocess.run(command("entities", "corpus"), stdout=file, check=False)
    with source.open("rb") as file:
        redirected = subprocess.run(command("entities", "-o", source), stdin=file, check=False)
    assert (appended.returncode, redirected.returncode, source.read_text()) == (2, 2, content)


def test_a_closed_pipe_ends_the_run_quietly(command, corpus):
    with subprocess.Popen(command("entities", corpus(3000)), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.readline()
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 1)


def test_a_plain_run_imports_nothing_slow(arguments):
    script = "import atexit, sys, tachygraph.cli; atexit.register(lambda: print(*sys.modules)); tachygraph.cli.main()"
    out = subprocess.check_output([sys.executable, "-c", script, *arguments("entities", "--text", "a")], text=True)
    assert not {"torch", "transformers", "ray", "lxml", "rich", "fastapi"} & set(out.split())
