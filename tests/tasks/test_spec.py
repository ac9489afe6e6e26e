"""The task record, and what a task gets without asking for it."""

import csv
import io
import pickle
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import lxml.html
import orjson
import pytest

import tachygraph
from tachygraph.bundle import Bundle, Manifest
from tachygraph.errors import BundleError, UsageError
from tachygraph.formats import xml
from tachygraph.formats.document import Document
from tachygraph.formats.result import InRow, row_fields
from tachygraph.formats.write import formats_of, writer_class
from tachygraph.options import option_fields
from tachygraph.tasks import TASKS, Help, Options, Result, TaskSpec, register, task_class
from tachygraph_kernels.rows import Signature

FIVE = ["sections", "entities", "linebreaks", "restore", "embed"]


class Vowel(NamedTuple):
    at: int
    letter: str
    neighbours: tuple[str, ...]
    private: Annotated[float, InRow()] = 0.0


@dataclass(frozen=True)
class Vowels(Result):
    vowels: tuple[Vowel, ...]
    note: str | None


@dataclass(frozen=True, kw_only=True)
class VowelOptions(Options):
    share: Annotated[float | None, Help("A share.", (0, 1))] = None
    case: Literal["upper", "lower"] = "lower"
    strict: bool = False


SPEC = TaskSpec(name="vowels", summary="Find vowels.", pipeline="nowhere:Never", result=Vowels, items="vowels")
FOUND = Vowels((Vowel(1, "a", ("<b>", ",")),), "<i>")


def written(name, spec=SPEC):
    manifest = Manifest(task="vowels", labels=[], source="s", settings={}, signature=Signature({}, {}, 8), lean=True)
    writer = writer_class(spec, name)(spec=spec, bundle=Bundle(Path("bundle"), manifest))
    writer = pickle.loads(pickle.dumps(writer))
    return (writer.head() + writer.document(Document("x", "bad"), FOUND) + writer.tail()).decode("utf-8-sig")


def test_a_task_without_views_gets_generic_ones():
    row = {"id": "x", "vowels": [{"at": 1, "letter": "a", "neighbours": ["<b>", ","]}], "note": "<i>"}
    assert orjson.loads(written("jsonl")) == row
    assert list(csv.reader(io.StringIO(written("csv")))) == [
        ["id", "at", "letter", "neighbours", "error"],
        ["x", "1", "a", '["<b>",","]', ""],
    ]
    (record,) = csv.DictReader(io.StringIO(written("csv", replace(SPEC, items=None))))
    assert (orjson.loads(record["vowels"]), record["note"]) == (row["vowels"], "<i>")
    page = lxml.html.fromstring(written("html"))
    assert (page.findtext(".//h2"), page.findall(".//dd")[-1].text) == ("vowels", "<i>")
    assert "<i>" in written("terminal")


def test_a_format_that_cannot_hold_the_results_is_refused_by_name():
    assert formats_of(SPEC) == ("jsonl", "csv", "html", "terminal")
    with pytest.raises(UsageError, match=r"`vowels`.*not 'conll'"):
        written("conll")
    with pytest.raises(UsageError, match="vowels can't be written as TEI"):
        xml.annotate(b"<TEI/>", SPEC, [], model="m")


def test_options_are_checked_and_described_from_their_fields():
    share, case, _ = option_fields(VowelOptions)
    assert (share.type, share.help, share.range, case.choices) == (float | None, "A share.", (0, 1), ("upper", "lower"))
    assert VowelOptions(share=0.5, case="upper", strict=True).share == 0.5
    for wrong in ({"share": 2}, {"share": True}, {"case": None}, {"strict": "yes"}):
        with pytest.raises(UsageError, match=f"{next(iter(wrong))} must be"):
            VowelOptions(**wrong)


@pytest.mark.parametrize("task", FIVE)
def test_a_row_fits_the_type_that_is_derived_from_its_result(task):
    pydantic, spec = pytest.importorskip("pydantic"), TASKS[task]
    from typing_extensions import TypedDict

    adapter = pydantic.TypeAdapter(TypedDict("Row", row_fields(spec.result)))
    with tachygraph.load("demo", task=task, device="cpu", threads=1) as model:
        data = orjson.dumps(model(spec.examples[0], **spec.demo_options).row())
    assert orjson.loads(adapter.dump_json(adapter.validate_json(data, strict=True))) == orjson.loads(data)
    assert pickle.loads(pickle.dumps(spec)) == spec


def test_a_name_belongs_to_one_task():
    assert register(TASKS["entities"]) is TASKS["entities"]
    with pytest.raises(UsageError, match="already"):
        register(replace(SPEC, name="entities"))
    with pytest.raises(BundleError, match="upgrade"):
        task_class("vowels")
    assert list(TASKS) == FIVE


def test_a_module_in_the_folder_is_found_and_nothing_heavy_is_imported(tmp_path):
    (tmp_path / "aaa.py").write_text(
        "from tachygraph.tasks import Result, TaskSpec, register\n"
        "register(TaskSpec(name='aaa', summary='', pipeline='nowhere:Never', result=Result))\n"
    )
    script = (
        "import sys; from tachygraph import tasks; tasks.__path__.append(sys.argv[1]); "
        "exec(open(tasks.__file__, encoding='utf-8').read(), vars(tasks)); "
        "print(*tasks.TASKS, *{'lxml', 'onnxruntime', 'rich', 'tokenizers'} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [*FIVE, "aaa"]
