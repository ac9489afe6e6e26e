"""Editors' signs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tachygraph.errors import DocumentError
from tachygraph.tasks.restore import notation
from xml_formats.made import restoration


@pytest.mark.parametrize(
    ("text", "kept", "masked"),
    [
        ("по[кл]онъ", "поклонъ", "по[-][-]онъ"),
        ("(а б҃)в", "а б҃в", "[-][-][-][-]в"),
        ("а---б‐", "а[-][-][-]б[-]", None),
        ("а… ...б", "а[#] [#]б", None),
        ("ре{за}за {и} да", "реза да", None),
        ("а{б[в]}", "а", None),
        ("а(-)б (…)", "а[-]б [#]", None),
        ("а…(…)б", "а[#]б", None),
        ("а[-]б[#]", "а[-]б[#]", None),
        ("[а-б…]", "а[-]б[#]", "[-][-][-][#]"),
        ("[а(б)в]г", "абвг", "[-][-][-]г"),
        ("а]б", "аб", None),
        ("а—б — в", "а[#]б — в", None),
        ("", "", None),
    ],
)
def test_signs(text, kept, masked):
    assert notation.Edited(text).text == kept
    assert notation.Edited(text, mask=True).text == (kept if masked is None else masked)


def test_an_unclear_extent_is_refused():
    assert notation.Edited("а[бв").text == "абв"
    with pytest.raises(DocumentError, match="character 1 is never closed"):
        notation.Edited("а[бв", mask=True)
    with pytest.raises(DocumentError, match="character 1 has no partner"):
        notation.Edited("а{бв")


@pytest.mark.parametrize("text", ["а[б]", "а(б)", "а--б", "а…", "а...", "а{б}", "а (-)", "[-] [б]"])
def test_plain_signs_need_the_option(text):
    with pytest.raises(DocumentError, match='--notation editorial, or "notation": "editorial" in a request'):
        notation.check(text)


@pytest.mark.parametrize("text", ["а[-][-]б [#]", "кто-то · : +", "а.", ""])
def test_the_models_own_notation_passes(text):
    assert notation.check(text) is None


def test_offsets_count_in_the_editors_text():
    text = "{и} [по]кл--(ъ) да …ну"
    edited = notation.Edited(text)
    result = edited.locate(restoration(edited.text))
    assert [text[each.start : each.end] for each in result.lacunae] == ["[по]кл--(ъ)", "…ну"]
    assert [each.start for each in result.positions] == [10, 11]
    assert text[result.lacunae[1].gaps[0].start] == "…"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["а", " ", "-", "…", "[б в]", "(г-)", "{д}", "[-]", "[#]", "𐅀"])), st.booleans())
def test_every_marker_points_at_its_sign(signs, mask):
    text = "".join(signs)
    edited = notation.Edited(text, mask=mask)
    notation.check(edited.text)
    result = edited.locate(restoration(edited.text))
    starts = [each.start for each in result.positions]
    assert starts == sorted(set(starts))
    assert all(text.startswith(("-", "[-]", *("б вг" * mask)), start) for start in starts)
    assert all(text.startswith(("…", "[#]"), gap.start) for lacuna in result.lacunae for gap in lacuna.gaps)
    assert all(any(each.start <= start < each.end for each in result.lacunae) for start in starts)
