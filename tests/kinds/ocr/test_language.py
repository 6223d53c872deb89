import pytest

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.kinds.ocr.language import language_of

GERMAN = "Die Mühle ſteht dort, wo der Fluß enger wird, und macht ſeit Jahren Papier aus Lumpen. "


def block(text, label="text"):
    return Block(label, WHOLE_PAGE, text)


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        (GERMAN, "de"),
        ("THE MILL STANDS WHERE\nTHE RIVER NARROWS", "en"),
        ("Le moulin se trouve là où la rivière se resserre.\ud800\0", "fr"),
        ("Мельница стоит там, где река сужается.", "ru"),
        ("磨坊位于河流变窄的地方，多年来一直用破布造纸。", "zh"),
        ("水車小屋は川が狭くなるところにあります。", "ja"),
        ("تقع الطاحونة حيث يضيق النهر وتصنع الورق منذ سنوات", "ar"),
        ("โรงสีตั้งอยู่ตรงที่แม่น้ำแคบลงและทำกระดาษมาหลายปี", "th"),
        ("", None),
        ("Index", None),
        ("1,204 33.5 1887 | 12 | 19 2020", None),
        ("xq zzk vbn wrt plk mnb qqw", None),
    ],
)
def test_a_text_gets_its_language_or_none(text, tag):
    assert language_of([block(text)]) == tag


def test_the_language_is_that_of_most_of_the_page_and_not_of_its_start():
    english = "This paper describes how the mill was built and what it made. " * 3
    described = block(english * 20, "figure")
    assert language_of([block(english), described, block(GERMAN * 20)]) == "de"


def test_a_table_is_judged_by_its_words():
    cells = "".join(f"<td>{word}</td>" for word in GERMAN.split())
    assert language_of([block(f"<table><tr>{cells}</tr></table>", "table")]) == "de"
