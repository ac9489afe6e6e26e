import csv
import io
import json
import random
from pathlib import Path

import pytest

import tachygraph
from tachygraph.tasks.linebreaks import line_rows

NEXT, PROBABILITY = "predicted_nonbreaking_next_line", "nonbreaking_probability"


def line(name, text, ancestor="p", work="W"):
    return {"id": name, "doc_id": work, "ancestor_id": ancestor, "source_sic": text}


PAGE = [line("1", "la ⦃cuẽ"), line("m1", "No", "note"), line("m2", "ta.", "note"), line("2", "ta⦄ del"), line("3", "")]


def test_each_line_is_scored_with_the_next_of_its_paragraph(cli, write_rows, tiny_bundle, monkeypatch):
    monkeypatch.setattr(line_rows, "_RUN_LINES", 3)
    chance, rows = random.Random(0), []
    for _ in range(25):
        paragraph = chance.choice("pqr"), chance.choice("VW")
        for _ in range(chance.randrange(1, 6)):
            rows.append(line(f"l{len(rows)}", "".join(chance.choices("aeſmn ", k=chance.randrange(30))), *paragraph))
    got = cli("linebreaks", write_rows(rows), "--threshold", 0).rows

    assert [{name: row[name] for name in rows[0]} for row in got] == rows
    with tachygraph.load(tiny_bundle("linebreaks"), device="cpu", threads=1) as model:
        for index, row in enumerate(got):
            later = (each for each in rows[index + 1 :] if each["doc_id"] == row["doc_id"])
            after = next((each for each in later if each["ancestor_id"] == row["ancestor_id"]), None)
            assert row[NEXT] == (after["id"] if after else "")
            expected = after and model([row["source_sic"], after["source_sic"]]).breaks[0].probability
            assert row[PROBABILITY] == (after and pytest.approx(expected, rel=1e-3))


@pytest.mark.parametrize("ancestor", [{}, {"ancestor_id": None}, {"ancestor_id": ""}])
def test_without_ancestors_the_ids_keep_margin_and_main_text_apart(cli, write_rows, ancestor):
    ids = [
        f"W0004-00-{end}" for end in ("0006-lb-0005", "0006-lb-m001", "0006-lb-0006", "0007-lb-m001", "0007-lb-0001")
    ]
    rows = [{"id": each, "doc_id": "W0004", "source_sic": "cuen", **ancestor} for each in ids]
    rows.append(rows[1] | {"id": "W0007-00-0001-lb-m001", "doc_id": "W0007"})
    got = cli("linebreaks", write_rows(rows), "--threshold", 0).rows
    assert [row[NEXT] for row in got] == [ids[2], ids[3], ids[4], "", "", ""]


def test_an_ancestor_outranks_the_form_of_an_id(cli, write_rows):
    rows = [line("W-00-0001-lb-0001", "cuen"), line("W-00-0001-lb-m001", "ta")]
    assert cli("linebreaks", write_rows(rows), "--threshold", 0).rows[0][NEXT] == rows[1]["id"]


def test_rows_come_back_whole_and_can_be_run_again(cli, write_rows):
    rows = [row | {"big": 10**30, "nested": {"a": [1.5, None]}} for row in PAGE]
    first = cli("linebreaks", write_rows(rows), "--threshold", 1)
    assert [row["big"] for row in first.rows] == [10**30] * 5
    assert [row[NEXT] for row in first.rows] == [""] * 5

    again = cli("linebreaks", write_rows(first.rows), "--threshold", 0)
    assert again.out.count(NEXT) == 5
    assert [row[NEXT] for row in again.rows] == ["2", "m2", "", "3", ""]


def test_text_gives_whole_paragraphs(cli, write_rows):
    assert (
        cli("linebreaks", write_rows(PAGE[:4]), "--threshold", 0, "--format", "text").out == "Nota.\nla ⦃cuẽta⦄ del\n"
    )


def test_a_table_of_lines(cli):
    Path("lines.csv").write_text("ID;Text\na;cuen-\nb;ta\n")
    out = cli("linebreaks", "lines.csv", "--line-rows", "--format", "csv").out
    first, second = csv.DictReader(io.StringIO(out.lstrip("\ufeff")))
    assert (first["id"], first["next_text"], first["nonbreaking"], first["by"]) == ("a", "ta", "True", "hyphen")
    assert (second["id"], second["text"], second["nonbreaking"]) == ("b", "ta", "")


def test_csv_has_one_row_for_each_line(cli, write_rows):
    source = write_rows(PAGE)
    rows = list(csv.DictReader(io.StringIO(cli("linebreaks", source, "--format", "csv").out.lstrip("\ufeff"))))
    expected = [(row["id"], row["source_sic"], row[PROBABILITY]) for row in cli("linebreaks", source).rows]
    assert [(row["id"], row["text"], json.loads(row["probability"] or "null")) for row in rows] == expected
    assert [row["next_text"] for row in rows] == ["ta⦄ del", "ta.", "", "", ""]


def test_lines_are_not_paired_across_a_bad_row(cli):
    Path("in.jsonl").write_text("\n".join([json.dumps(line("1", "a")), '{"id": "2", ', json.dumps(line("3", "c"))]))
    result = cli("linebreaks", "in.jsonl", "--threshold", 0)
    assert result.status == 3
    assert [(row["id"], row.get(PROBABILITY)) for row in result.rows] == [
        ("1", None),
        ("in.jsonl:2", None),
        ("3", None),
    ]


def test_an_interruption_past_the_limit_is_reported(cli, write_rows, monkeypatch):
    monkeypatch.setattr(line_rows, "MAX_INTERRUPTION", 2)
    assert cli("linebreaks", write_rows(PAGE), "--threshold", 0).rows[0][NEXT] == "2"
    monkeypatch.setattr(line_rows, "MAX_INTERRUPTION", 1)
    result = cli("linebreaks", write_rows(PAGE), "--threshold", 0)
    assert [row[NEXT] for row in result.rows] == ["", "m2", "", "3", ""]
    assert "in.jsonl:4: not paired" in result.err
