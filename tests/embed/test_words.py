import pickle
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tachygraph.errors import DocumentError
from tachygraph.tasks.embed import Word
from tachygraph.tasks.embed.words import count_words, split, split_words

TEXTS = st.text("abſ1 \n.,’'-\u0304\u0364\u200b\u00a0é𐌰😀=\u0338", max_size=14)
LISTS = st.lists(st.text("ab .\u0304", min_size=1, max_size=3), max_size=4)
QUICK = settings(max_examples=150, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Diz iſt ein ſchoͤne rede", "Diz iſt ein ſchoͤne rede"),
        ("vn̄ d’ v’keret./ ſo", "vn̄ d’ v’keret . / ſo"),
        ("’a d'r 'a' wol-getan a- -b a--b", "’ a d'r ' a ' wol-getan a - - b a - - b"),
        ("\ufeffein\r\nwort\u00a0iſt\u200bdaz\t", "ein wort iſt daz"),
        ("ſ\uf1acch ꝑ 𐌰𐌱😀😀 12", "ſ\uf1acch ꝑ 𐌰𐌱 😀 😀 12"),
        (".\u0304a \u0304b", ".\u0304 a \u0304b"),
        (" \n", ""),
    ],
)
def test_words_and_punctuation(text, words):
    assert [word.text for word in split_words(text)] == words.split()


@QUICK
@given(TEXTS)
def test_words_cover_everything_but_space(text):
    words = split_words(text)
    assert all(word.text == text[word.start : word.end] != "" for word in words)
    assert "".join(word.text for word in words) == "".join(text.replace("\u200b", " ").split())
    composed = [unicodedata.normalize("NFC", word.text) for word in split_words(unicodedata.normalize("NFD", text))]
    assert composed == [word.text for word in split_words(unicodedata.normalize("NFC", text))]


@QUICK
@given(st.lists(TEXTS | LISTS, min_size=1, max_size=5))
def test_neighbours_make_no_difference(texts):
    for text, words in zip(texts, split(texts).words(), strict=True):
        assert words == split_words(text)
        assert len(words) == count_words(text)
        if isinstance(text, list) and "".join(text).strip():
            assert [word.text for word in words] == text


def test_an_empty_word_is_refused():
    with pytest.raises(DocumentError, match="empty string"):
        split_words(["ein", "", "wort"])


def test_words_behave_as_a_tuple():
    words, expected = split_words("ein wort."), (Word(0, 3, "ein"), Word(4, 8, "wort"), Word(8, 9, "."))
    assert words == expected == pickle.loads(pickle.dumps(words))
    assert (words[-1], words[1:], hash(words), repr(words)) == (
        expected[-1],
        expected[1:],
        hash(expected),
        repr(expected),
    )
