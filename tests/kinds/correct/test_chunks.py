import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.kinds.correct import chunks

PIECES = st.sampled_from(
    ["word", " ", "\n", "\r\n", "\n\n", ". ", "中文", "。", "e\u0301", "-\n", "ก"]
)
TEXTS = st.text() | st.lists(PIECES, max_size=200).map("".join)


def cut(text, words):
    return [text[start:end] for start, end in chunks.split(text, words)]


@given(TEXTS, st.integers(1, 40))
def test_chunks_join_to_the_text(text, words):
    pieces = cut(text, words)
    assert "".join(pieces) == text
    assert all(pieces)
    assert all(len(piece.split()) <= 1.2 * words + 1 for piece in pieces)


@given(TEXTS.filter(lambda text: len(text) > 1))
def test_halves_are_both_shorter(text):
    first, second = chunks.halve(text)
    assert first and second and first + second == text


def test_paragraphs_win_over_sentences():
    paragraph = "One short sentence stands here. " * 9 + "It ends.\r\n\r\n"
    assert set(cut(paragraph * 10, 50)) == {paragraph}


def test_sentences_win_over_line_ends_and_abbreviations():
    sentence = "The good Mr. Smith and\nJ. Brown went home at last. "
    pieces = cut(sentence * 100, 60)
    assert all(piece.endswith("last. ") for piece in pieces)
    assert all(30 <= len(piece.split()) <= 72 for piece in pieces)


@pytest.mark.parametrize(
    "sentence", ["今天天气很好，我们去公园。", "यह एक छोटा वाक्य है। ", "ນີ້ແມ່ນປະໂຫຍກ "]
)
def test_other_scripts_break_at_their_own_stops(sentence):
    pieces = cut(sentence * 400, 100)
    assert len(pieces) > 5
    assert all(piece.endswith(sentence) for piece in pieces)


def test_text_without_any_break_is_still_bounded():
    pieces = cut("e\u0301" * 20_000, 100)
    assert max(map(len, pieces)) < 3000
    assert all(piece.startswith("e") for piece in pieces)


def test_a_divided_word_stays_in_one_chunk():
    pieces = cut("ing of a long divid-\n" * 200 + "ing", 30)
    assert not any(piece.endswith("-\n") for piece in pieces)


def test_a_little_too_much_makes_no_tiny_last_chunk():
    assert len(cut("word " * 340, 300)) == 1
    assert min(len(piece.split()) for piece in cut("word " * 380, 300)) > 150


def test_words_before():
    assert chunks.words_before("one two\nthree four", 14, 2) == "two\nthree"
    assert chunks.words_before("one two", 0, 2) == ""
