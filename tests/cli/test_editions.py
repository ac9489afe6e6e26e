import csv
import gzip
import io
from pathlib import Path

import pytest

from tachygraph.corpus import workers

PAGE = """<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#"><Layout><Page><PrintSpace><TextBlock ID="b">
<TextLine ID="l"><String CONTENT="{}"/></TextLine></TextBlock></PrintSpace></Page></Layout></alto>"""


def edition(words):
    return (
        '<TEI xmlns="http://www.tei-c.org/ns/1.0"><teiHeader><fileDesc><titleStmt><title>t</title></titleStmt>'
        '<publicationStmt><idno type="TM">12</idno></publicationStmt><sourceDesc><p/></sourceDesc></fileDesc>'
        f'</teiHeader><text><body><div type="edition"><ab><lb n="1"/>{words}</ab></div></body></text></TEI>\n'
    ).encode()


@pytest.fixture
def folder():
    Path("in/sub").mkdir(parents=True)
    Path("in/a.xml").write_bytes(edition("In nomine domini"))
    Path("in/broken.xml").write_bytes(b"<TEI>\n<text>")
    Path("in/sub/b.xml.gz").write_bytes(gzip.compress(edition("Ego Odo dono")))
    return "in"


def test_finds_can_be_cited(cli, folder):
    result = cli("sections", folder, "--format", "csv")
    first, broken, last = csv.DictReader(io.StringIO(result.out.lstrip("\ufeff")))
    assert (first["path"], first["tm"], first["line"], first["text"]) == ("in/a.xml", "12", "1", "In nomine domini")
    assert (result.status, broken["id"], last["text"]) == (3, "in/broken.xml", "Ego Odo dono")
    assert "line 2" in broken["error"]


@pytest.mark.parametrize("processes", [False, True])
def test_each_edition_is_annotated_in_a_copy_that_strips_back(cli, folder, monkeypatch, processes):
    monkeypatch.setattr(workers, "WORTHWHILE_BYTES", 0 if processes else 1 << 30)
    for _ in range(1 if processes else 2):  # the second time, the folder is there already
        assert cli("sections", folder, "--format", "tei", "-o", "out", "--threads", 2).status == 3
    assert sorted(str(path) for path in Path().glob("out*/**/*.xml")) == ["out/a.xml", "out/sub/b.xml"]
    assert b"resp=" in Path("out/sub/b.xml").read_bytes()
    assert cli("strip", "out/sub/b.xml", "-o", "-").out.encode() == edition("Ego Odo dono")


def test_copies_inside_the_input_folder_can_be_resumed(cli, stopped, folder):
    arguments = "sections", folder, "--format", "tei", "-o", "in/out"
    stopped(2, *arguments)
    assert Path("in/out.partial/a.xml").exists()
    assert "is an input" in cli("sections", "in/out.partial", *arguments[2:], "--restart").err
    assert "going on after 1 document" in cli(*arguments, "--resume").err
    assert sorted(map(str, Path("in").glob("out*/**/*.xml"))) == ["in/out/a.xml", "in/out/sub/b.xml"]


def test_one_edition_through_pipes(process):
    annotated = process("sections", "--format", "tei", input=edition("In nomine domini")).out
    assert "resp=" in annotated
    assert process("strip", "-", input=annotated.encode()).out.encode() == edition("In nomine domini")


def test_a_broken_edition_leaves_no_output(cli, folder):
    assert cli("sections", "in/broken.xml", "-o", "out.xml").status == 3
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("sections", "in", "--format", "tei"), "give -o a folder"),
        (("sections", "in", "--format", "tei", "-o", "in"), "never overwritten"),
        (("sections", "in/a.xml", "-o", "in/a.xml"), "never overwritten"),
        (("sections", "in/a.xml", "a.xml", "--format", "tei", "-o", "out"), "would both become"),
        (("strip", "in/a.xml", "-o", "in/a.xml"), "never overwritten"),
        (("strip", "a.xml", "-o", "in"), "is a folder"),
        (("strip", "a.xml", "-o", "missing/a.xml"), "does not exist"),
    ],
)
def test_editions_are_protected(cli, folder, given, message):
    Path("a.xml").write_bytes(edition("x"))
    result = cli(*given)
    assert (result.status, Path("in/a.xml").read_bytes()) == (2, edition("In nomine domini"))
    assert message in result.err


def test_pages_of_a_book_are_joined_unless_asked(cli):
    Path("p9.xml").write_text(PAGE.format("cuen-"))
    Path("p10.xml").write_text(PAGE.format("ta"))
    assert cli("linebreaks", ".", "--format", "text").out == "cuenta\n"
    assert cli("linebreaks", ".", "--format", "text", "--separate-pages").out == "cuen-\nta\n"


def test_what_four_tasks_of_release_0_2_0_added_is_stripped(cli):
    stored = Path(__file__).parents[1] / "stored/edition-0.2.0"
    assert cli("strip", stored / "annotated.xml").out.encode() == (stored / "original.xml").read_bytes()
