from pagemill.source.records import json_files
from tests.support.mill import numbered_records, write_lines


def test_a_record_that_does_not_fit_in_memory_is_no_bug(mill, engine, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(json_files, "_item", exhausted)
    write_lines(mill.source / "a.jsonl", numbered_records(2))
    assert mill.run("correct", server=engine.url).exit_code == 3
    assert mill.sidecar("a.jsonl")["error"]["cause"] == "too-large"
