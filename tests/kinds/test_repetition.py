import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.kinds.repetition import has_loop, is_looping
from tests.support.shared import DATA, needs_shared_data

INTRO = "The stations are numbered downstream, and the numbering has never changed.\n"
dice = random.Random(7)


def times(count, piece):
    return "".join(piece(n) for n in range(1, count + 1))


def row(*cells):
    return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def det(n, text, label="text"):
    return f"<|det|>{label} [100, {n * 7 % 990}, 900, {n * 7 % 990 + 9}]<|/det|>{text}\n"


def paragraph():
    return " ".join("".join(dice.choices("etaoinshrdlu", k=5)) for _ in range(120)) + ".\n"


HONEST = {
    "ledger of zeros": times(250, lambda n: row(1700 + n, *["0.00"] * 8)),
    "equal rows of zeros": row(0, 0, 0, 0) * 250,
    "ledger with words": times(200, lambda n: row(f"Account {n}", "carried forward", "0", "0")),
    "plain ledger": times(200, lambda n: f"{n}  0.00  0.00  0.00  0.00\n"),
    "zeros on one line": "0.00 " * 500,
    "pipe table": times(200, lambda n: f"| Item {n} | n/a | 0 | 0 |\n"),
    "ditto rows": row("ditto", "ditto", "none") * 80,
    "empty cells": row(*[""] * 40) * 80,
    "empty OTSL cells": ("<ecel>" * 20 + "<nl>") * 80,
    "dotted contents": times(90, lambda n: f"Chapter {n} {'. ' * 40}{n * 7}\n"),
    "dotted contents in blocks": times(90, lambda n: det(n, f"Chapter {n} {'.' * 90} {n * 7}")),
    "numbered list": times(250, lambda n: f"{n}. Item number {n}\n"),
    "numbered lines": times(80, lambda n: f"Line {n}: the quick brown fox jumps over the dog.\n"),
    "a column of short blocks": times(100, lambda n: det(n, "N/A")),
    "a form's blanks": ("_" * 90 + "\n") * 60,
    "logarithms": times(2000, lambda n: f"{dice.randrange(10**5):05}\n"),
    "digits of pi": times(3000, lambda n: f"{dice.randrange(10**5):05} "),
    "a chart of numbers": times(500, lambda n: f"{n} "),
    "a refrain": times(8, lambda n: paragraph()[:150] + "\nAnd the tide came rolling in.\n" * 4),
    "prose": times(40, lambda n: paragraph()),
}
PARAGRAPH = paragraph()
# Each with the characters within which it must be caught.
LOOPS = {
    "word": ("the " * 9000, 1500),
    "sentence": ("The ship came in on the evening tide. " * 900, 2400),
    "paragraph": (PARAGRAPH * 50, 4800),
    "two paragraphs": ((PARAGRAPH + paragraph()) * 25, 8000),
    "Chinese": ("无限重复的句子。" * 4000, 1500),
    "one character": ("!" * 9000, 2000),
    "dots": (". " * 9000, 2000),
    "line ends": ("\n" * 9000, 2000),
    "entities": ("&nbsp;" * 9000, 10000),
    "creeping boxes": (times(900, lambda n: det(n, "The ship came in on the tide.")), 3600),
    "empty boxes": (times(900, lambda n: det(n, "", "image")), 16000),
    "DocTags": (times(900, lambda n: f"<text>{f'<loc_{n}>' * 4}The ship came in.</text>\n"), 5000),
    "counter": (times(2000, lambda n: f"Entry {n} follows.\n"), 7000),
    "counter in a line": (times(2000, lambda n: f"see figure {n} and table {n + 1}, "), 7500),
    "counter among constants": (times(2000, lambda n: f"# {n}. 3. 3. 3.   "), 2000),
    "counting": (times(9000, lambda n: f"{n}, "), 4500),
    "counting down the page": (times(9000, lambda n: f"{n}\n"), 2000),
    "rows": (row("none", "none") * 2000, 4500),
    "counted rows": (times(2000, lambda n: row(n, 0)), 11000),
    "cells": ("<td></td>" * 9000, 5500),
    "OTSL cells": ("<ecel>" * 9000, 4000),
}


def first_alarm(text):
    return next((end for end in range(0, len(text), 257) if is_looping(text[:end])), None)


@pytest.mark.parametrize("name", HONEST)
def test_honest_repetition_passes(name):
    assert first_alarm(INTRO + HONEST[name]) is None
    assert not has_loop(INTRO + HONEST[name])


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_caught_early(name):
    text, allowance = LOOPS[name]
    assert first_alarm(INTRO + text) <= allowance


def test_a_loop_after_a_long_page_is_caught():
    assert is_looping(HONEST["prose"] * 3 + LOOPS["sentence"][0][:2500])


def test_a_loop_that_the_model_left_again_is_found():
    text = INTRO + LOOPS["sentence"][0][:3000] + PARAGRAPH
    assert has_loop(text)
    assert not is_looping(text)


@given(st.text())
def test_a_short_text_is_no_loop(text):
    assert not has_loop(text[:300])


@given(st.text("abc ,.", min_size=1, max_size=300), st.text(max_size=50))
def test_any_words_repeated_long_enough_are_a_loop(piece, start):
    assert is_looping(start + f"{piece}x" * (6000 // len(piece)))


@needs_shared_data
def test_of_the_recorded_replies_only_the_runaway_loops():
    replies = (DATA / "model-outputs").glob("*.txt")
    looping = [path.name for path in replies if has_loop(path.read_text())]
    assert looping == ["unlimited-ocr_counter_loop.txt"]
