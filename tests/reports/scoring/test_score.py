import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.core.errors import SettingsError
from pagemill.reports.scoring import Truth, score
from pagemill.reports.scoring.distance import Errors
from pagemill.reports.scoring.rates import overall
from tests.support.destinations import FAILED, Destination, block, page
from tests.support.shared import DATA, needs_shared_data
from tests.support.text_jobs import jsonl


def truth_at(folder, files, name="", **options):
    for key, content in files.items():
        (folder / "truth" / key).parent.mkdir(parents=True, exist_ok=True)
        data = jsonl(content) if isinstance(content, list) else content
        (folder / "truth" / key).write_bytes(data.encode() if isinstance(data, str) else data)
    return Truth(str(folder / "truth" / name), **options)


def errors_of(value):
    return {row["name"]: row["character_errors"] for row in value["documents"]}


def left_out(value):
    return {reason: note["examples"] for reason, note in value["left_out"].items()}


def plain_distance(one, other):
    row = list(range(len(other) + 1))
    for i, a in enumerate(one, 1):
        above, row = row, [i]
        for j, b in enumerate(other, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
    return row[-1]


@given(st.lists(st.text("abé", min_size=1)), st.lists(st.text("abé", min_size=1)))
def test_errors_are_edit_distances(words, true_words):
    errors = Errors.count("\n ".join(words), " ".join(true_words))
    assert errors.word_errors == plain_distance(words, true_words)
    assert errors.character_errors == plain_distance(" ".join(words), " ".join(true_words))


def test_ligatures_and_spacing_are_no_errors_but_case_is():
    assert Errors.count(" ﬁne\r\n\u00a0ſong ", "fine Song") == Errors(1, 9, 1, 2)


@pytest.mark.parametrize("texts", [40, 6000])
def test_the_interval_is_as_wide_as_theory_says(texts):
    generator = random.Random(0)
    wrong = [generator.randrange(21) for _ in range(texts)]
    value = overall((str(n), Errors(count, 100, 0, 10)) for n, count in enumerate(wrong))
    low, high = value["cer_interval"]
    assert low < value["cer"] == sum(wrong) / (100 * texts) < high
    assert high - low == pytest.approx(2 * 1.96 * 0.0606 / texts**0.5, rel=0.2)


def test_the_interval_of_a_few_texts_still_holds_the_true_rate(monkeypatch):
    monkeypatch.setattr("pagemill.reports.scoring.rates._RESAMPLES", 200)
    generator, held = random.Random(0), 0
    for _ in range(200):
        texts = [(str(n), Errors(round(generator.gauss(50, 10)), 1000, 0, 1)) for n in range(4)]
        low, high = overall(texts)["cer_interval"]
        held += low <= 0.05 <= high
    assert 180 <= held < 200


def test_one_text_gives_no_interval_however_often_it_is_repeated():
    assert overall([("a", Errors(1, 9, 1, 2))] * 5)["cer_interval"] is None


def test_documents_are_matched_by_name_and_the_rest_is_reported(tmp_path):
    destination = Destination(tmp_path, "ocr")
    table = block("<table><tr><td>a</td><td>b &amp; c</td></tr></table>", "table")
    destination.add_pages("sub/a.png", page(1, block("HEAD", "header"), "tbe *end*", table))
    destination.add_pages("b.pdf", page(1, block("Title", "title")), "two")
    destination.add_pages("c.pdf", "one", page(2, error=FAILED))
    destination.add_pages("book.pdf", "first", "secand", "third")
    destination.add_pages("extra.pdf", "no truth")
    destination.add_pages("odd.pdf", "text")
    destination.add_unopened("broken.pdf")
    truths = {
        "sub/a.gt.txt": "HEAD the *end* a b & c",
        "b.pdf.md": "## Title\r\n\r\ntwo".encode("utf-16"),
        "c.txt": "one two",
        "book_page_0002.txt": "second",
        "broken.txt": "12345",
        "odd.txt": bytes(range(1, 8)) * 9 + b"\0",
        "spare.txt": "unused",
    }
    value = score(destination.results(), truth_at(tmp_path, truths))
    assert errors_of(value) == {
        "b.pdf": 0,
        "book.pdf, page 2": 1,
        "broken.pdf": 5,
        "c.pdf": 4,
        "sub/a.png": 1,
    }
    assert value["overall"]["cer"] == 11 / (12 + 6 + 5 + 7 + 22)
    assert (value["with_failures"], value["correction"]) == (2, None)
    notes = left_out(value)
    assert ["odd.txt" in note and "binary" in note for note in notes.pop("bad-truth")] == [True]
    assert notes == {
        "no-truth": ["book.pdf, page 1", "book.pdf, page 3", "extra.pdf"],
        "no-result": ["spare.txt"],
    }


def test_confidence_is_compared_with_the_truth(tmp_path):
    destination, truth = Destination(tmp_path, "ocr"), "a" * 100
    pages = {"a": (0, 1.0), "b": (1, 0.85), "c": (10, 0.88), "d": (50, 0.6), "e": (0, None)}
    for name, (wrong, confidence) in pages.items():
        text, warnings = "b" * wrong + truth[wrong:], ["Odd."] * (name == "d")
        destination.add_pages(
            f"{name}.png", page(1, text, confidence=confidence, warnings=warnings)
        )
    texts = truth_at(tmp_path, {f"{name}.txt": truth for name in pages})
    value = score(destination.results(), texts)["calibration"]
    assert (value["count"], value["unjudged"], value["pairs_in_order"]) == (4, 1, 0.75)
    assert value["mean_gap"] == pytest.approx((0 + 0.14 + 0.02 + 0.1) / 4)
    assert [(value[n]["doubted"], value[n]["count"]) for n in ("bad", "good")] == [(1, 2), (0, 3)]
    assert [(band["from"], band["count"], band["right"]) for band in value["bands"]] == [
        (0, 1, 0.5),
        (0.8, 2, pytest.approx(0.945)),
        (0.98, 1, 1),
    ]


def test_one_file_is_the_truth_for_one_document(tmp_path):
    destination = Destination(tmp_path, "ocr")
    destination.add_pages("a.pdf", "text")
    truth = truth_at(tmp_path, {"typed.txt": "test"}, "typed.txt")
    assert errors_of(score(destination.results(), truth)) == {"a.pdf": 1}
    destination.add_pages("b.pdf", "text")
    with pytest.raises(SettingsError, match=r"no result .* matches .*typed\.txt"):
        score(destination.results(), truth)


def test_chained_correction_has_a_before(tmp_path):
    destination = Destination(tmp_path, "ocr")
    entry = page(1, "the end") | {"uncorrected": "tbe end"}
    entry["blocks"][0]["uncorrected"] = "tbe end"
    destination.add_pages("a.pdf", entry)
    truth = truth_at(tmp_path, {"t.csv": "key;truth\na.pdf;the end\n"}, "t.csv")
    correction = score(destination.results(), truth)["correction"]
    assert (correction["before"]["cer"], correction["after"]["cer"]) == (1 / 7, 0)


RECORDS = [
    {"id": 1, "text": "tbe cat", "truth": "the cat"},
    {"id": 2, "text": "a tube", "truth": "a tube"},
    {"id": 3, "text": "a dog", "truth": "a dog"},
    {"id": 4, "text": "tbe bat", "truth": "the bat"},
]


def careless(text):
    return text.replace("tbe", "the").replace("tube", "the")


async def test_correction_before_and_after(tmp_path):
    destination = Destination(tmp_path, "correct")
    await destination.add_file("a.jsonl", RECORDS, careless)
    truths = [*reversed(RECORDS), {"id": 9, "truth": "spare"}, {"id": 8, "text": "no truth"}]
    value = score(destination.results(), truth_at(tmp_path, {"t.jsonl": truths}, "t.jsonl"))
    correction = value["correction"]
    assert [correction[when]["character_errors"] for when in ("before", "after")] == [2, 2]
    assert [correction["change"][name] for name in ("better", "worse", "same")] == [2, 1, 1]
    assert left_out(value) == {"no-result": ["t.jsonl, record 9"]}
    assert value["truth"]["field"] == "truth"
    assert "line 6" in left_out(value["truth"])["bad-truth"][0]


async def test_records_without_ids_match_by_place_in_their_own_file(tmp_path):
    destination = Destination(tmp_path, "correct")
    for name in ("a.jsonl", "b.jsonl"):
        await destination.add_file(name, [{"text": f"{name} one"}, {"text": f"{name} twa"}])
    truths = {"b.jsonl": [{"text": "b.jsonl one"}, {"text": "b.jsonl two"}], "c.jsonl": RECORDS}
    for name, spare in (("", {"no-result": ["c.jsonl"]}), ("b.jsonl", {})):
        value = score(destination.results(), truth_at(tmp_path, truths, name))
        assert errors_of(value) == {"b.jsonl, record 1": 0, "b.jsonl, record 2": 1}
        assert left_out(value) == {"no-truth": ["a.jsonl, record 1", "a.jsonl, record 2"], **spare}


async def test_an_id_with_two_different_truths_is_not_guessed(tmp_path):
    destination = Destination(tmp_path, "correct")
    await destination.add_file("a.jsonl", RECORDS[:2])
    truths = [*RECORDS[:2], RECORDS[0], {"id": 2, "truth": "another"}]
    value = score(destination.results(), truth_at(tmp_path, {"t.jsonl": truths}, "t.jsonl"))
    assert list(errors_of(value)) == ["a.jsonl, record 1"]
    assert "2 different texts" in left_out(value)["bad-truth"][0]


async def test_a_spreadsheets_ids_and_gaps(tmp_path):
    destination = Destination(tmp_path, "correct")
    await destination.add_file("a.jsonl", RECORDS[:2])
    truth = truth_at(tmp_path, {"t.csv": "ID,Truth\n1.0,the cat\n2.0,\n"}, "t.csv")
    value = score(destination.results(), truth)
    assert errors_of(value) == {"a.jsonl, record 1": 1}
    assert "is empty" in left_out(value["truth"])["bad-truth"][0]


async def test_truth_beside_the_text_files_that_were_corrected(tmp_path):
    destination = Destination(tmp_path, "correct")
    await destination.add_file("a.txt", "tbe cat", careless)
    (destination.source / "a.gt.txt").write_text("the cat")
    value = score(destination.results(), Truth(str(destination.source)))
    assert (value["correction"]["before"]["cer"], value["overall"]["cer"]) == (1 / 7, 0)
    assert left_out(value) == {}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", [{"id": 1, "gold": "a"}], "'gold'.*--truth-field"),
        ("t.jsonl", "", "holds no true text"),
        ("t.pdf", "%PDF", "holds no true text"),
    ],
)
def test_unusable_truth(tmp_path, name, content, message):
    with pytest.raises(SettingsError, match=message):
        truth_at(tmp_path, {name: content}, name)


async def test_two_destinations_are_compared_on_what_they_share(tmp_path):
    ours, theirs = (Destination(tmp_path / name, "correct") for name in ("ours", "theirs"))
    await ours.add_file("a.jsonl", RECORDS, lambda text: text.replace("tbe", "the"))
    await theirs.add_file("b.jsonl", RECORDS[:3], careless)
    ours.add_run("1", seconds=1, chunks_done=3, prompt_tokens=30, completion_tokens=6)
    ours.add_run("2", seconds=1, chunks_done=1, prompt_tokens=10, completion_tokens=2)
    ours.add_run("idle", seconds=50, chunks_done=0)
    truth = truth_at(tmp_path, {"t.jsonl": RECORDS}, "t.jsonl")
    value = score(ours.results(), truth, theirs.results())
    comparison = value["comparison"]
    assert (comparison["shared"], comparison["only_this"], comparison["only_other"]) == (3, 1, 0)
    assert (comparison["this"]["cer"], comparison["change"]["cer"]) == (0, -2 / 18)
    assert (value["cost"]["units_per_second"], value["cost"]["prompt_tokens_per_unit"]) == (2, 10)
    assert value["against"]["cost"] is None
    assert json.loads(json.dumps(value, allow_nan=False)) == value


@needs_shared_data
async def test_the_published_error_rate_of_real_ocr(tmp_path):
    path = DATA / "correction" / "outputs_boros2024.jsonl"
    destination = Destination(tmp_path, "correct", text_field="ocr")
    await destination.add_file("a.jsonl", [json.loads(line) for line in path.open()])
    value = score(destination.results(), Truth(str(path)))
    assert (value["scored"], round(100 * value["correction"]["before"]["cer"], 2)) == (140, 2.02)
