"""The command line and the server give the same result, or the same refusal, for the same text and options."""

import json

import pytest
from typer.testing import CliRunner

from tachygraph import UsageError
from tachygraph.cli import app
from tachygraph.tasks import TASKS

LETTER = "по[кл]онъ ѿ п--ра {къ} ко м… [-]"
UNTIDY = ["", "  a b \r\nc-\rd\n\n", "\ufeffe\u0301\u00a0\u200b\x1b", "a" + "\u0301" * 5000]
CASES = [
    *((task, text, {}) for task in TASKS for text in UNTIDY),
    ("sections", TASKS["sections"].examples[0], {"min_span": 0}),
    ("entities", TASKS["entities"].examples[0], {"aggregation": "max"}),
    ("restore", LETTER, {}),
    ("restore", LETTER, {"notation": "model", "top": 2}),
    ("restore", LETTER, {"notation": "editorial"}),
    ("restore", LETTER, {"notation": "editorial", "mask_brackets": True}),
    ("restore", "по{клонъ", {"notation": "editorial"}),
    ("restore", "[-] " * 2001, {}),
]


def command(model, options, *arguments):
    flags = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()]
    loading = ["--model", str(model.bundle.path), "--device", "cpu", "--threads", "1"]
    return CliRunner().invoke(app, [model.task, *loading, *flags, *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(("task", "text", "options"), CASES, ids=lambda value: ascii(value)[:40])
def test_an_argument_a_row_and_a_request_agree(client, models, tmp_path, task, text, options):
    (tmp_path / "in.jsonl").write_text(json.dumps({"id": 1, "text": text}))
    reply = client.post(f"/v1/{task}", json={"text": text, **options})
    served = {name: value for name, value in reply.json().items() if name != "rows"}
    for source in (["--text", text], [tmp_path / "in.jsonl"]):
        done = command(models[task], options, *source)
        row = json.loads(done.stdout_bytes)
        assert (done.exit_code, reply.status_code) in ((0, 200), (3, 422))
        assert served == ({"error": row["error"]} if done.exit_code else row)


def test_the_reports_agree(client, models):
    options = {"notation": "editorial", "mask_brackets": True, "format": "html"}
    reply = client.post("/v1/restore", json={"text": LETTER, **options})
    assert reply.content == command(models["restore"], options, "--text", LETTER).stdout_bytes


@pytest.mark.parametrize("options", [{"mask_brackets": True}, {"beam": 0}], ids=str)
def test_wrong_options_get_one_message(client, models, options):
    with pytest.raises(UsageError) as refusal:
        command(models["restore"], options, "--text", "а")
    assert client.post("/v1/restore", json={"text": "а", **options}).json() == {"error": str(refusal.value)}


def test_a_refusal_names_the_text_in_a_list(client):
    reply = client.post("/v1/restore", json={"texts": ["а", LETTER]})
    assert reply.status_code == 422 and reply.json()["error"].startswith("texts[1]: the text has an editor's sign")
