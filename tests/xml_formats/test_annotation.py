"""What is written into an edition, and that nothing else changes."""

import random
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from tachygraph.errors import UsageError
from tachygraph.formats import xml
from tachygraph.spec import find_spec
from tachygraph.tasks.entities import Entities
from tachygraph.tasks.restore import notation
from tachygraph.tasks.sections import Sections
from xml_formats.made import (
    TASKS,
    annotate,
    body,
    by_chance,
    cei,
    epidoc,
    linebreaks,
    marked_texts,
    restoration,
    spans,
    tei,
    texts,
)

NAME = '<persName type="PERSON" OURS>{}</persName>'.format


def tag(data, *found, task="entities"):
    kind = Entities if task == "entities" else Sections
    annotated = annotate(data, task, kind(spans(texts(data, task)[0], *found)))
    assert xml.strip(annotated.data) == data
    return annotated


def join(data, *lines):
    results = [linebreaks(each, *lines) for each in texts(data, "linebreaks")]
    annotated = annotate(data, "linebreaks", *results)
    assert xml.strip(annotated.data) == data
    return annotated


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        ("a ", "Bob", " c"),
        ("a&amp;", "B&#111;b", "&lt;c"),
        ("a ", "<w>Bob</w>", " c"),
        ("a ", "B<supplied>ob</supplied>", " c"),
        ("a ", "<unclear>B</unclear>o\n<lb break='no'/><supplied><hi>b</hi></supplied>", ""),
        ("", "<choice><reg>Bob</reg><orig>Pop</orig></choice>", " c"),
        ("<supplied>a ", "Bob", " c</supplied>"),
    ],
)
def test_a_name_goes_inline(before, name, after):
    assert body(tag(epidoc(before + name + after), ("Bob", "PERSON")).data) == before + NAME(name) + after


@pytest.mark.parametrize("markup", ["<supplied>a B</supplied>ob c", "<w>aBob</w>", "B</ab><ab><lb break='no'/>ob"])
def test_a_name_that_would_cross_markup_goes_stand_off(markup):
    data = tag(epidoc(markup), ("Bob", "PERSON")).data
    assert b"persName" not in data
    assert re.search(
        rb'</text><standOff .*<span from="#[^"]+" to="#[^"]+" type="PERSON" resp=.* cert="0.75"', data, re.S
    )
    assert marked_texts(data, "entities") == ["Bob"]


def test_no_anchor_goes_where_tei_allows_only_text():
    data = tag(epidoc("<expan>B<ex>obby</ex></expan>"), ("Bob", "PERSON")).data
    assert re.fullmatch("<anchor [^>]*><expan>B<ex>obby</ex><anchor [^>]*></expan>", body(data))
    assert etree.fromstring(data).findtext(".//{*}span") == "Bob"


def test_spans_nest_where_they_can():
    data = tag(epidoc("year of Bob son"), ("year of Bob", "DATE"), ("Bob", "PERSON"), ("Bob son", "ROLE")).data
    assert marked_texts(data, "entities") == ["Bob", "Bobson", "yearofBob"]
    assert data.count(b"<span ") == 1


def test_resp_points_at_a_statement_that_names_the_model():
    data = xml.annotate(epidoc("Bob"), "entities", [Entities(spans("Bob", ("Bob", 'a "<b>')))], model="<m> & \0").data
    root = etree.fromstring(data)
    (statement,) = root.xpath("//*[@xml:id = $name]", name=root.find(".//{*}rs").get("resp")[1:])
    assert statement.findtext("{*}name") == "tachygraph with <m> & \ufffd"
    assert root.find(".//{*}rs").get("type") == 'a_"<b>'


def test_nothing_found_changes_nothing():
    assert tag(epidoc("a")).data == annotate(epidoc("a"), "entities", None).data == epidoc("a")


def test_the_editors_names_stand():
    data = tei(
        "<p><persName>Ann</persName>\n<placeName>Bob</placeName>\n<persName>Cy Di</persName>\n<name>Ed</name></p>"
    )
    annotated = tag(data, ("Ann", "PERSON"), ("Bob", "PERSON"), ("Cy", "PERSON"), ("Di", "PERSON"))
    assert body(annotated.data) == body(data)
    assert [str(each) for each in annotated.disagreements] == [
        'line 2, "Bob": the edition has placeName, the model PERSON (0.75)',
        'line 3, "Cy Di": the edition has persName, the model PERSON on "Cy" (0.75)',
        'line 4, "Ed": the edition has name, the model nothing',
    ]
    assert annotated.data.count(b'<note type="disagreement"') == 3


def test_a_date_may_hold_an_editors_name():
    annotated = tag(tei("<p>year of <persName>Nero</persName></p>"), ("year of Nero", "DATE"), ("Nero", "PERSON"))
    assert body(annotated.data) == '<rs type="DATE" OURS>year of <persName>Nero</persName></rs>'
    assert not annotated.disagreements


def test_an_editors_phrase_may_hold_a_name():
    data = tei("<p><rs type='oath'>by Zeus</rs> <rs type='person'>Ann</rs></p>")
    annotated = tag(data, ("Zeus", "PERSON"), ("Ann", "PERSON"))
    assert body(annotated.data) == f"<rs type='oath'>by {NAME('Zeus')}</rs> <rs type='person'>Ann</rs>"
    assert not annotated.disagreements


def test_cei_sections_fill_what_the_editors_left():
    data = cei("<cei:invocatio>In nomine</cei:invocatio>. Otto rex. <cei:arenga>Quia</cei:arenga> damus")
    annotated = tag(data, ("In nomine. Otto", "INVOCATIO"), ("rex. Quia damus", "DISPOSITIO"), task="sections")
    assert body(annotated.data) == (
        "<cei:invocatio>In nomine</cei:invocatio>. <cei:invocatio OURS>Otto</cei:invocatio> "
        "<cei:dispositio OURS>rex.</cei:dispositio> <cei:arenga>Quia</cei:arenga> "
        "<cei:dispositio OURS>damus</cei:dispositio>"
    )
    assert [each[1:4] for each in annotated.disagreements] == [("Quia", "arenga", "DISPOSITIO")]


def test_the_lb_that_begins_the_second_line_is_marked_with_its_pb():
    data = tei("<p><lb n='1'/>ver<pb n='2' /><fw>head</fw><cb></cb><lb n='2'/>bum <lb n='3'/>erat</p>")
    assert body(join(data, 1).data) == (
        "<lb n='1'/>ver<pb n='2' break=\"no\" OURS /><fw>head</fw><cb break=\"no\" OURS></cb>"
        "<lb n='2' break=\"no\" OURS/>bum <lb n='3'/>erat"
    )


@pytest.mark.parametrize(
    ("printed", "expanded"),
    [
        ("<lb xml:id='a'/>", "<lb sameAs='#a'/>"),
        ("<lb sameAs='#a'/>", "<lb xml:id='a'/>"),
        ("<pb xml:id='p'/><lb xml:id='a'/>", "<pb sameAs='#p'/><lb sameAs='#a'/>"),
        ("<lb n='2'/>", "<lb n='2'/>"),
        ("<lb/>", "<lb/>"),
    ],
)
def test_twins_stay_consistent(printed, expanded):
    data = tei(f"<p><lb/><choice><abbr>gẽ{printed}te</abbr><expan>gen{expanded}te</expan></choice></p>")
    choice = etree.fromstring(join(data, 1).data).find(".//{*}choice")
    assert {each.get("break") for each in choice.iter("{*}lb", "{*}pb")} == {"no"}


def test_a_margin_notes_copy_of_a_page_break_is_decided_by_its_own_word():
    data = tei("<p><lb/>a<note place='margin'><lb/>b<pb sameAs='#p'/><lb/>c</note><pb xml:id='p'/><lb/>d</p>")
    margin, main = texts(data, "linebreaks")
    root = etree.fromstring(annotate(data, "linebreaks", linebreaks(margin), linebreaks(main, 1)).data)
    assert [each.get("break") for each in root.iter("{*}pb")] == [None, "no"]


def test_the_editors_breaks_stand():
    data = tei("<p><lb/>a\n<lb break='yes'/>b\n<pb break='no'/><lb/>c\n<lb break='no'/>d</p>")
    annotated = join(data, 1, 3)
    assert body(annotated.data) == body(data)
    assert [each[:4] for each in annotated.disagreements] == [
        (2, "a | b", 'break="yes"', 'break="no"'),
        (3, "b | c", 'break="no"', "a break between words"),
    ]


def test_an_lb_keeps_its_own_resp():
    data = tei("<p><lb/>a<lb resp='#editor'/>b</p>")
    marked = join(data, 1).data
    assert body(marked).startswith("<lb/>a<lb resp='#editor' break=\"no\"/><certainty ")
    assert join(data).data == annotate(marked, "linebreaks", linebreaks(["a", "b"])).data == data


def test_a_gap_stays_the_lemma_beside_its_restorations():
    gaps = "<gap quantity='2'/>", "<gap extent='unknown'><desc>torn</desc></gap>", "<gap quantity='1' unit='line'/>"
    data = epidoc("a{}{} {}".format(*gaps))
    annotated = annotate(data, "restore", restoration(texts(data, "restore")[0])).data
    offer = (
        '<app type="alternative" OURS><lem>{}</lem>' + '<rdg OURS><supplied reason="lost" OURS>{}</supplied></rdg>' * 2
    )
    assert (
        body(annotated)
        == f"a{offer.format(gaps[0], 'xx', 'yy')}</app>{offer.format(gaps[1], 'xx', 'yy')}</app> {gaps[2]}"
    )
    root = etree.fromstring(annotated)
    assert [each.get("cert") for each in root.iter("{*}rdg")] == ["0.5", "0.25"] * 2
    assert dict(root.find(".//{*}date").attrib) == {"notBefore": "0850", "notAfter": "0900"}
    assert texts(annotated) == texts(data)


def test_signs_typed_in_an_edition_are_restored_too():
    data = tei("<p>a--b [c]…</p>")
    edited = notation.Edited(texts(data, "restore")[0])
    annotated = annotate(data, "restore", edited.locate(restoration(edited.text, "x"))).data
    root = etree.fromstring(annotated)
    assert [(each[0].text, each[1][0].text) for each in root.iter("{*}app")] == [("--", "xx"), ("…", "xx")]
    assert xml.strip(annotated) == data


def test_a_second_run_replaces_the_first_and_keeps_what_an_editor_accepted():
    first = tag(epidoc("Ann Bob Cy"), ("Ann", "PERSON"), ("Bob", "PERSON")).data
    accepted = first.replace(b'type="PERSON" resp="#tachygraph-entities"', b'resp="#me"', 1)
    second = annotate(accepted, "entities", Entities(spans("Ann Bob Cy", ("Ann", "PERSON"), ("Cy", "PERSON")))).data
    assert body(second) == f'<persName resp="#me" cert="0.75">Ann</persName> Bob {NAME("Cy")}'
    assert second.count(b"<respStmt") == 1


def test_text_that_only_mentions_our_markup_stays():
    ours = '<rs resp="#tachygraph-entities">'
    data = tei(f"<p n='{ours[3:-1]}'><!-- {ours} --><![CDATA[{ours}]]> a</p>")
    assert xml.strip(data) == data


def test_results_must_fit_the_file():
    with pytest.raises(UsageError, match="1 documents"):
        annotate(epidoc("a"), "entities")
    with pytest.raises(UsageError, match="embed"):
        annotate(epidoc("a"), "embed", None)


LEAVES = ["ab", "ὁ\U00010140", " ", "\r\n", "&amp;", "&#x3b1;", "<!-- c -->", "<lb/>", "<lb break='no'/>", "<space/>"]
LEAVES += ["<gap quantity='2'/>", "<gap/>", "<lb cert='low'/>", "<note place='margin'>m<lb/>n</note>", "<pb n='>'/>"]
AROUND = [f"<{name}>{{0}}</{name}>" for name in ("supplied", "del", "w", "hi", "list", "surplus", "foreign")]
AROUND += ["<choice><orig>{0}</orig> <reg>{0}</reg></choice>", "<subst><add>{0}</add><del>x</del></subst>"]
CONTENT = st.recursive(
    st.lists(st.sampled_from(LEAVES), max_size=4).map("".join),
    lambda inner: st.lists(st.builds(str.format, st.sampled_from(AROUND), inner) | inner, max_size=4).map("".join),
    max_leaves=12,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(CONTENT, st.booleans(), st.permutations(TASKS), st.integers(0, 99))
def test_any_results_in_any_edition(content, is_epidoc, tasks, seed):
    original = data = epidoc(f"x{content}y") if is_epidoc else tei(f"<p>x{content}y</p>")
    chance = random.Random(seed)
    for task in tasks:
        read = texts(data, task)
        results = [by_chance(task, text, chance) for text in read]
        annotated = annotate(data, task, *results).data
        assert texts(annotated, task) == read
        assert annotate(annotated, task, *results).data == annotated
        if task in ("entities", "sections"):
            found = ("".join(span.text.split()) for result in results for span in getattr(result, task))
            expected = sorted(filter(None, found))
            assert marked_texts(annotated, task) == expected
        assert xml.strip(annotated) == original
        data = annotated


def test_a_run_keeps_the_markup_of_a_task_whose_name_begins_with_its_own():
    data, found = tei("<p>Roma</p>"), Entities(spans("Roma", ("Roma", "PLACE")))
    first = annotate(data, replace(find_spec("entities"), name="entities2"), found).data
    assert b'resp="#tachygraph-entities2"' in first
    assert annotate(first, "entities", Entities(())).data == first
    assert xml.strip(first) == data
