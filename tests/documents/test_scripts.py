"""Digital text in complex scripts comes out in logical order, with whole words."""

from base64 import b64encode

import pymupdf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagemill.documents.formats.painting import Pen
from pagemill.documents.layer import scripts
from pagemill.documents.layer.glyphs import Glyph
from tests.support.browser import chromium
from tests.support.documents import html_page, save
from tests.support.pages import prepare, read_layer, text_of

HEBREW = [
    "הטחנה נבנתה בשנת 1820 (לפי הרשומות), והיא עדיין פועלת.",
    "המחיר עלה ב-12.5% אצל North Mill Ltd בשנה שעברה.",
    "The sign says (שלום עולם), and no more than that.",
]
ARABIC = [
    "لا يسمح بالدخول إلى الإدارة خلال الاجتماع.",
    "بلغ العدد 350 [حسب السجل] في عام 2019.",
]
INDIC = [
    "किसान ने विद्यालय की प्रिय पुस्तिका पर कार्य किया।",
    "বিদ্যালয়ের ছোট ছেলে বই পড়ে।",
    "பள்ளியில் தொழில் பெரிய வேலை.",
]
THAI = "คนงานทำน้ำตาลประจำวันที่โรงงานใกล้แม่น้ำและนำไปขายในตลาดทุกเช้า" * 2
KOREAN = (
    "도서관은 월요일부터 금요일까지 운영합니다. 책을 빌리려는 회원은 반드시 회원증을 가지고 "
    "오셔야 합니다. 열람실에서는 음식을 먹을 수 없습니다."
)


def paragraph(text):
    return f'<p dir="auto">{text}</p>'


def read(path):
    assert prepare(path).route == "text-layer"
    reading = read_layer(path)
    assert reading.doubts == ()
    return text_of(reading)


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """The PDF that Chromium prints of each text. It gives the text of whole syllables."""
    folder, paths = tmp_path_factory.mktemp("printed"), {}
    with chromium() as browser:
        tab = browser.new_page()
        for number, text in enumerate([*HEBREW, *ARABIC, *INDIC, THAI, KOREAN]):
            width = "19em" if text in (THAI, KOREAN) else "auto"
            tab.set_content(
                f'<div style="margin: 12em 4em; width: {width}">{paragraph(text)}</div>'
            )
            if text == KOREAN:
                font = b64encode(pymupdf.Font("cjk").buffer).decode()
                face = f"@font-face {{ font-family: own; src: url(data:font/ttf;base64,{font}) }}"
                tab.add_style_tag(content=face + "p { font-family: own }")
                tab.evaluate("document.fonts.load('1em own').then(() => {})")
            tab.pdf(path=paths.setdefault(text, folder / f"{number}.pdf"))
    return paths


@pytest.mark.parametrize("text", [*HEBREW, *ARABIC, *INDIC, THAI, KOREAN], ids=range(10))
def test_what_a_browser_prints(printed, text):
    with pymupdf.open(printed[text]) as document:
        if any(not glyph for span in document[0].get_texttrace() for _, glyph, *_ in span["chars"]):
            pytest.skip("No font for this script is installed")
    assert read(printed[text]) == text


@pytest.mark.parametrize("text", HEBREW, ids=range(3))
def test_what_mupdf_typesets(tmp_path, text):
    document = pymupdf.open()
    html_page(document, f'<p dir="{"ltr" if text[0] == "T" else "rtl"}">{text}</p>')
    assert read(save(document, tmp_path / "a.pdf")) == text


def test_right_to_left_cells_stay_apart_however_close(tmp_path):
    rows = "".join(
        f"<tr><td>{a}</td><td>{b}</td></tr>" for a, b in [("גד", "אב"), ("זח", "הו")] * 2
    )
    document = pymupdf.open()
    css = "table { border-collapse: collapse } td { border: 0.5pt solid; padding: 4pt 2pt }"
    html_page(document, f"<table>{rows}</table>", css)
    assert "| הו | זח |" in read(save(document, tmp_path / "a.pdf"))


def test_korean_lines_that_keep_their_last_space_tell_where_words_break(tmp_path):
    lines = [
        "우리 마을의 작은 도서관은 매주 월요일 ",
        "아침에 문을 열고 많은 주민이 찾는 공",
        "간으로 유명",
    ]
    document = pymupdf.open()
    page = document.new_page()
    page.insert_font("own", fontbuffer=pymupdf.Font("cjk").buffer)
    page.insert_text((72, 300), lines, fontname="own")
    assert read(save(document, tmp_path / "a.pdf")) == "".join(lines)


def in_a_row(texts):
    pen = Pen(None, 10, 10, 0, False, 0, True)
    return [Glyph(text, 5 * n, 5 * n + 5, 0, 10, pen, 0) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("drawn", "spoken"),
    [("ि क त ा ब", "किताब"), ("ि स् थ ि त", "स्थिति"), ("क ा य र्", "कार्य"), ("ெ ப ண ்", "பெண்")],
)
def test_vowel_signs_that_are_stored_as_drawn_follow_their_consonants(drawn, spoken):
    word = in_a_row(drawn.split())
    if word[-1].text == "र्":
        word[-1].x1 = word[-1].x0
    assert "".join(glyph.text for glyph in scripts.in_spoken_order(word)) == spoken


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("אבג", min_size=1) | st.text("123", min_size=1), max_size=6), st.randoms())
def test_the_order_of_painting_does_not_change_right_to_left_text(rest, random):
    logical = ["שלום", *rest]
    drawn = " ".join(word if word.isdigit() else word[::-1] for word in reversed(logical))
    words = [[]]
    for glyph in in_a_row(drawn):
        words.append([]) if glyph.text == " " else words[-1].append(glyph)
    for each in (words, *words):
        random.shuffle(each)
    (phrase,) = scripts.in_reading_order(words)
    assert "".join(glyph.text for glyph in phrase) == " ".join(logical)
