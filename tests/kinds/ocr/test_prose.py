from hypothesis import given
from hypothesis import strategies as st

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.kinds.ocr.prose import Prose

words = st.text("abc \n", min_size=1).filter(str.strip)
TABLE = Block("table", WHOLE_PAGE, "<table></table>")
MATHS = Block("text", WHOLE_PAGE, "so $a_b$ is", markdown="so $a_b$ **is**")


def rewritten(blocks, text):
    prose = Prose(blocks)
    return prose.corrected([(0, len(prose.text), text)])


@given(words, words)
def test_one_block_becomes_its_correction(before, after):
    assert rewritten([Block("text", WHOLE_PAGE, before)], after)[0].text == after


@given(words, st.text())
def test_whatever_comes_back_the_blocks_and_the_maths_stay(first, reply):
    blocks = rewritten([Block("text", WHOLE_PAGE, first), TABLE, MATHS], reply)
    assert blocks[0].text.strip()
    assert blocks[1] == TABLE
    assert "$a_b$" in blocks[2].markdown


def test_edits_land_in_their_own_blocks_even_if_the_model_joins_them():
    blocks = [Block("title", WHOLE_PAGE, "Tbe end"), TABLE, MATHS]
    title, _, text = rewritten(blocks, "The end\nSo $a_c$ **it is**")
    assert (title.text, text.text) == ("The end", "So $a_b$ it is")
