import pytest

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.core.errors import ReplyError
from pagemill.core.messages import Reply
from pagemill.kinds.ocr import checks

LAYER = (
    "The harbour master recorded every vessel that entered the estuary during the winter. "
    "Several captains complained about shifting sandbanks, missing buoys and careless pilots. "
    "Nobody answered their letters before spring, when another oﬃcial survey ﬁnally started."
)
OTHER = "Quarterly profits doubled because customers bought umbrellas throughout November. " * 5


def text(words):
    return Block("text", WHOLE_PAGE, words)


def cause(check, *arguments, **options):
    try:
        check(*arguments, **options)
    except ReplyError as error:
        return error.cause
    return None


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        ([text(" ".join(reversed(LAYER.upper().split())))], None),
        ([text(LAYER[:230] + r" \begin{aligned}\mathbf{x}\rightarrow" * 40)], None),
        ([text(LAYER[:90]), Block("figure", (0, 0.3, 1, 1), OTHER)], None),
        ([text(LAYER[:90])], "skipped-text"),
        ([text(OTHER)], "skipped-text"),
        ([text(LAYER + OTHER)], "invented-text"),
    ],
    ids=["reordered", "latex", "chart", "half", "another page", "added"],
)
def test_a_reply_against_the_text_layer(blocks, expected):
    assert cause(checks.check_against_layer, blocks, LAYER, layer_is_whole=True) == expected


def test_text_in_pictures_is_no_invention():
    blocks = [text(LAYER + OTHER)]
    assert cause(checks.check_against_layer, blocks, LAYER, layer_is_whole=False) is None


def test_a_few_embedded_words_prove_nothing():
    assert cause(checks.check_against_layer, [text(OTHER)], "Copy 7", layer_is_whole=True) is None


def test_a_picture_is_something_and_an_empty_table_is_not():
    assert cause(checks.check_not_empty, [Block("figure", WHOLE_PAGE, "")]) is None
    assert (
        cause(checks.check_not_empty, [Block("table", WHOLE_PAGE, "<table></table>")])
        == "empty-reply"
    )


def test_a_reply_in_another_format_is_unparseable():
    assert (
        cause(checks.accept, Reply("Hello", "stop"), "doctags", may_repeat=False) == "unparseable"
    )
