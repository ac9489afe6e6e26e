import json
import os
import subprocess
import sys

import lxml.html
import pytest

from tachygraph.cli.commands.demo import demo
from tachygraph.formats import html
from tachygraph.tasks import TASKS

REPORT = "tachygraph-demo.html"
PLAIN_AND_OFFLINE = """
import sys

def refuse(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        raise RuntimeError(event)

sys.addaudithook(refuse)
extras = "torch transformers onnx optimum flair fastapi uvicorn triton ray psutil safetensors tachygraph_export"
sys.modules.update(dict.fromkeys(extras.split()))
from tachygraph.cli import main
main()
"""


def command(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    given = [sys.executable, "-c", PLAIN_AND_OFFLINE, *arguments]
    done = subprocess.run(given, cwd=folder, env=environment, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def test_it_shows_and_reports_every_example_with_no_extras_and_no_network(tmp_path):
    done = command(tmp_path, "demo")
    examples = [task for task in TASKS for _ in TASKS[task].examples]
    assert [line.split(",")[0] for line in done.stdout.splitlines() if line.endswith("demo model")] == examples
    assert "\x1b" not in done.stdout
    assert "not the published" in done.stderr and REPORT in done.stderr
    assert [file.name for file in tmp_path.iterdir()] == [REPORT]
    report = (tmp_path / REPORT).read_text(encoding="utf-8")
    articles = lxml.html.fromstring(report).findall(".//article")
    assert [article.get("class") for article in articles] == [f"document {task}" for task in examples]
    assert all("demo model" in article.text_content() for article in articles)
    assert report.endswith(html.closing())


def test_it_replaces_no_file_and_repeats_no_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo()
    report = (tmp_path / REPORT).read_bytes()
    edited = report.replace(b"Example 1", b"My note 1")
    (tmp_path / REPORT).write_bytes(edited)
    (tmp_path / "tachygraph-demo-2.html").symlink_to(tmp_path / "absent")
    (tmp_path / "tachygraph-demo-3.html").mkdir()
    demo()
    demo()
    written = {file.name: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}
    assert written == {REPORT: edited, "tachygraph-demo-4.html": report}


@pytest.mark.parametrize("task", TASKS)
def test_a_task_says_that_its_model_is_a_demo(task, tmp_path):
    done = command(tmp_path, task, "--model", "demo", "--device", "cpu", "--text", TASKS[task].examples[0])
    assert len(json.loads(done.stdout)) > 1
    assert f"demo-{task} is a tiny demo model" in done.stderr
