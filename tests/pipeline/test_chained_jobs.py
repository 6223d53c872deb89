"""Jobs whose SOURCE is an `ocr` job's DEST, and trials."""

import json

import pytest

from pagemill.core.errors import SettingsError
from tests.support.documents import text_pdf
from tests.support.mill import Mill, asked, files_in, write_texts
from tests.support.scripted_engine import ScriptedEngine

SCHEMA = {"type": "object", "properties": {"year": {"type": "integer"}}, "required": ["year"]}


def words(name):
    return f"This page holds the words of {name}, and enough of them."


@pytest.fixture
def second(mill, tmp_path):
    """A job that reads the results of `mill`, which has read two books."""
    text_pdf(mill.source / "a.pdf", ["", words("title a"), words("body a")])
    text_pdf(mill.source / "old/b.pdf", [words("title b")])
    text_pdf(mill.source / "blank.pdf", [""])
    mill.run("ocr")
    (tmp_path / "second").mkdir()
    second = Mill(mill.workspace, tmp_path / "second")
    second.source = mill.out
    return second


def test_generate_answers_once_for_each_document_and_follows_changes(mill, second, engine):
    engine.reply = lambda body: '{"year": 1887}'

    def run():
        settings = {"template": "When? {text}", "json_schema": SCHEMA, "first_pages": 1}
        return second.run("generate", server=engine.url, **settings)

    outcome = run()
    assert (outcome.exit_code, outcome.counts.documents.done) == (0, 2)
    assert outcome.counts.documents.skipped == 1
    assert sorted(asked(engine, "When?")) == [f"When? {words(f'title {n}')}" for n in "ab"]
    [record] = second.records("a.pdf")
    assert (record["key"], record["pagemill"]["parsed"]) == ("a.pdf", {"year": 1887})
    assert json.loads(record["output"]) == {"year": 1887}

    text_pdf(mill.source / "a.pdf", ["", words("title a"), words("a new body")])
    text_pdf(mill.source / "old/b.pdf", [words("a new title")])
    mill.run("ocr")
    assert run().exit_code == 0
    assert asked(engine, "When?") == [f"When? {words('a new title')}"]

    (mill.out / "old/b.pdf.json").unlink()
    assert run().counts.documents.missing == 1


def test_correct_takes_each_documents_markdown(second, engine):
    assert second.run("correct", server=engine.url).exit_code == 0
    assert words("body a").encode() in files_in(second.out)["a.pdf.md"]
    assert second.sidecar("old/b.pdf.md")["status"] == "done"


def test_first_pages_is_refused_for_any_other_source(mill, engine):
    write_texts(mill.source, "a.txt")
    with pytest.raises(SettingsError, match="--first-pages is for"):
        mill.run("generate", server=engine.url, first_pages=2)


def test_a_trial_compares_another_model_and_leaves_the_job_alone(mill, correct, pagemill):
    write_texts(mill.source, *(f"{name}.txt" for name in "abcde"))
    correct(guard="off")
    before, job = files_in(mill.out), mill.job
    with ScriptedEngine(model="other") as other:
        other.reply = lambda body: "Quite other words."
        done = pagemill(
            "backfill", "out", "--sample", 2, "--server", other.url, "--model", "other", "--json"
        ).json
        assert len(asked(other, "These are the words")) == 2
    trial = done["trial"]
    assert (done["documents"]["done"], trial["shared"], trial["trial"]["model"]) == (2, 2, "other")
    assert trial["difference"] > 0.3
    assert trial["destination"].startswith(f"{mill.out}/_pagemill/trials/")
    assert (files_in(mill.out), mill.job) == (before, job)
    refused = pagemill("backfill", "out", "--sample", 2, "--model", "other", "--dry-run", expect=2)
    assert "cannot estimate a trial" in refused.err
