import random
from collections import Counter
from contextlib import closing

import pytest

from pagemill.core.errors import InputError
from pagemill.source.records import occurrences, segments
from pagemill.source.records.record import Record


def cut(texts):
    cutter = segments.Cutter()
    entries = (segments.SegmentEntry(Record.of({"text": text}), "") for text in texts)
    return [*(segment for entry in entries for segment in cutter.add(entry)), *cutter.flush()]


@pytest.mark.parametrize(
    "texts",
    [
        [f"record {n}" for n in range(3000)],
        ["the same"] * 3000,
        [f"record {n}" if n % 3 else "" for n in range(3000)],
    ],
    ids=["distinct", "identical", "some repeated"],
)
@pytest.mark.parametrize("place", [0, 700, 2999])
@pytest.mark.parametrize("new", ["new", ""])
def test_an_inserted_record_changes_one_segment(texts, place, new):
    before = Counter(segment.digest for segment in cut(texts))
    after = Counter(segment.digest for segment in cut([*texts[:place], new, *texts[place:]]))
    assert before.total() > 5
    assert (before - after).total() == 1
    # One new record in about two hundred is itself a boundary, and halves its segment.
    assert (after - before).total() in (1, 2)


def test_segments_are_bounded_and_a_huge_record_stands_alone(tmp_path):
    texts = [f"{n} " + "x" * 100_000 for n in range(150)]
    texts.insert(70, "y" * 2 * segments.USUAL_BYTES)
    groups = []
    for segment in cut(texts):
        (tmp_path / "s").write_bytes(segment.data)
        groups.append([entry.record.fields["text"] for entry in segments.read(tmp_path / "s")])
        assert segment.records == len(groups[-1])
    assert [text for group in groups for text in group] == texts
    assert [texts[70]] in groups
    assert all(sum(map(len, group)) <= segments.MOST_BYTES for group in groups)


def test_a_damaged_segment_is_named(tmp_path):
    (tmp_path / "s").write_bytes(cut(["a"])[0].data[:-2])
    with pytest.raises(InputError, match="damaged"):
        segments.read(tmp_path / "s")


def test_occurrences_are_exact_in_memory_and_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(occurrences, "_IN_MEMORY", 20_000)
    rng, expected = random.Random(0), Counter()
    with closing(occurrences.Occurrences(tmp_path)) as seen:
        for value in [str(rng.randrange(5000)) for _ in range(15_000)] + ["often"] * 600:
            assert seen.count(value) == expected[value]
            expected[value] += 1
    assert not list(tmp_path.iterdir())
