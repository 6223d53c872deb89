import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.core.errors import SettingsError
from pagemill.reading import Results, sorted_names
from pagemill.reading.prefetch import prefetched
from tests.support.destinations import Destination


def read(results):
    items = [item for document in results.documents() for item in document.items()]
    return items, {reason: note["examples"] for reason, note in results.left_out.to_json().items()}


def test_only_listed_and_unchanged_files_are_read(tmp_path):
    destination = Destination(tmp_path, "ocr")
    for name in ("good", "edited", "lost", "cut", "newer", "shapeless"):
        destination.add_pages(f"{name}.pdf", "one", "two")
    out = destination.path
    (out / "edited.pdf.md").write_text("mine")
    (out / "lost.pdf.md").unlink()
    (out / "cut.pdf.json").write_text('{"format_version": 1, "sta')
    for name, change in {"newer": {"format_version": 2}, "shapeless": {"pages": [{}]}}.items():
        path = out / f"{name}.pdf.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    (out / "notes.json").write_text("[]")
    shutil.copy(out / "good.pdf.json", out / "good copy.pdf.json")

    results = destination.results()
    items, left_out = read(results)
    assert [(item.name, item.text) for item in items] == [
        ("good.pdf, page 1", "one"),
        ("good.pdf, page 2", "two"),
    ]
    assert left_out == {
        "altered": ["edited.pdf.md"],
        "missing": ["lost.pdf.md"],
        "unreadable": ["cut.pdf.json", "newer.pdf.json", "shapeless.pdf.json"],
        "unvouched": [
            "good copy.pdf.json",
            "notes.json",
            "cut.pdf.md",
            "newer.pdf.md",
            "shapeless.pdf.md",
        ],
    }
    assert results.left_out.has_damage


async def test_a_damaged_part_costs_only_its_own_records(tmp_path):
    destination = Destination(tmp_path, "correct")
    await destination.add_file("a.jsonl", [{"text": f"text {n}"} for n in range(1, 1200)])
    first, *_, last = sorted((destination.path / "a.jsonl").iterdir())
    lost = len(first.read_bytes().splitlines())
    first.write_text("{}\n")
    shutil.copy(last, last.with_name("part-99999.jsonl"))
    items, left_out = read(destination.results())
    assert [(i.number, i.original) for i in items] == [
        (n, f"text {n}") for n in range(lost + 1, 1200)
    ]
    assert left_out == {
        "altered": [f"a.jsonl/{first.name}"],
        "unvouched": ["a.jsonl/part-99999.jsonl"],
    }


async def test_a_records_own_fields_are_never_taken_for_results(tmp_path):
    destination = Destination(tmp_path, "correct", text_field="page.ocr")
    own = [{}, {"corrected": "theirs"}, {"pagemill": 7}]
    records = [{"page": {"ocr": "a\u2028b"}, "n": 2**70, **extra} for extra in own]
    await destination.add_file("a.jsonl", records)
    items, _ = read(destination.results())
    assert [(item.status, item.text, item.original) for item in items] == [
        ("done", "a\u2028b", "a\u2028b"),
        ("failed", "", "a\u2028b"),
        ("failed", "", "a\u2028b"),
    ]
    assert [item.record for item in items[:2]] == records[:2]


async def test_a_text_files_original_is_used_only_while_it_is_the_same(tmp_path):
    destination = Destination(tmp_path, "correct")
    for name in ("a.txt", "b.txt"):
        await destination.add_file(name, "tbe end", lambda text: "the end")
    (destination.source / "b.txt").write_text("something else")
    items, left_out = read(destination.results())
    assert [(item.text, item.original) for item in items] == [
        ("the end", "tbe end"),
        ("the end", None),
    ]
    assert left_out == {"no-original": ["b.txt"]}

    moved = destination.source.rename(tmp_path / "moved")
    assert read(destination.results())[1] == {"no-original": ["a.txt", "b.txt"]}
    assert read(destination.results(source=str(moved)))[0][0].original == "tbe end"


def test_a_folder_that_is_no_destination(tmp_path):
    with pytest.raises(SettingsError, match="not a pagemill destination"):
        Results(str(tmp_path))


@given(st.lists(st.text(max_size=3)), st.lists(st.text(max_size=3)))
def test_names_are_sorted_through_files(names, others):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorted_names, "IN_MEMORY", 3)
        ours, theirs = sorted_names.SortedNames(), sorted_names.SortedNames()
        for name in names:
            ours.add(name)
        for name in [*others, *names[::3]]:
            theirs.add(name)
    assert list(ours) == sorted(names)
    assert list(ours.without(theirs)) == sorted(n for n in names if n not in others + names[::3])


def test_reading_ahead_is_bounded_and_in_order():
    numbers = iter(range(1000))
    calls = prefetched(str, numbers)
    assert [next(calls)[1].result() for _ in range(3)] == ["0", "1", "2"]
    assert next(numbers) < 20
