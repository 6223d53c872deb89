"""Runs that cannot begin, or that find nothing to read."""

import os
import shutil
import signal
import time

import pytest

from pagemill.core.errors import SettingsError
from pagemill.reports.dashboard.health import assess
from pagemill.runs.stopping import StopRequest
from tasks.snapshot import take_overview
from tests.support.mill import Command, files_in, write_texts


def health(mill):
    [snapshot] = mill.workspace.database.run(take_overview)
    return assess(snapshot)


def test_a_run_that_fails_at_its_start_makes_the_job_unhealthy_until_one_succeeds(mill, correct):
    write_texts(mill.source, "a.txt")
    correct()
    shutil.rmtree(mill.source)
    with pytest.raises(SettingsError) as refusal:
        correct()
    found = health(mill)
    assert (found.level, found.findings[0].detail) == ("unhealthy", str(refusal.value))
    write_texts(mill.source, "a.txt")
    correct()
    assert health(mill).level == "healthy"


def test_a_command_for_another_source_is_not_held_against_the_job(mill, correct, tmp_path):
    write_texts(mill.source, "a.txt")
    correct()
    with pytest.raises(SettingsError):
        correct(source=str(tmp_path / "typo"))
    assert health(mill).level == "healthy"


def test_a_scheduled_job_whose_first_run_cannot_begin_is_listed(mill, correct):
    mill.source.rmdir()
    with pytest.raises(SettingsError):
        correct(schedule="0 2 * * *")
    assert health(mill).level == "unhealthy"
    write_texts(mill.source, "a.txt")
    assert correct(schedule="0 2 * * *").exit_code == 0
    assert health(mill).level == "healthy"


def test_the_command_records_a_source_that_is_gone(mill, engine, correct, database_url, tmp_path):
    write_texts(mill.source, "a.txt")
    correct()
    shutil.rmtree(mill.source)
    command = Command(tmp_path, PAGEMILL_HOME=tmp_path / "home", PAGEMILL_DATABASE_URL=database_url)
    command("correct", mill.source, mill.out, "--server", engine.url, expect=2)
    assert health(mill).level == "unhealthy"


def test_a_source_whose_files_are_all_skipped_is_not_done(mill, engine):
    write_texts(mill.source, "a.md", "b.md")
    for _ in range(2):
        outcome = mill.run("generate", server=engine.url)
        assert (outcome.exit_code, outcome.counts.documents.skipped) == (2, 2)
        assert "Skipped 2 files" in str(outcome.error) and "a.md: " in str(outcome.error)
    assert health(mill).level == "unhealthy"


@pytest.mark.parametrize("settings", [{}, {"sample": 5}])
def test_an_empty_source_is_not_done_and_its_results_stay(mill, engine, correct, settings):
    assert correct(**settings).exit_code == 2
    write_texts(mill.source, "a.txt")
    assert correct(**settings).exit_code == 0
    before = files_in(mill.out)
    (mill.source / "a.txt").unlink()
    outcome = correct(**settings)
    assert (outcome.exit_code, files_in(mill.out)) == (2, before)
    assert "mounted" in str(outcome.error)


def test_a_pattern_may_match_nothing_only_in_a_job_that_has_documents(mill, correct):
    write_texts(mill.source, "a.txt")
    assert "--include" in str(correct(include=["today/*"]).error)
    correct()
    assert correct(include=["today/*"]).exit_code == 0


def test_keys_of_which_none_exists_are_refused_and_write_no_failure(mill, correct, tmp_path):
    write_texts(mill.source, "a.txt", "b.txt")
    correct()
    before = files_in(mill.out)
    (keys := tmp_path / "keys").write_text("Dear reader,\nthis is the wrong file.\n")
    outcome = correct(keys_file=str(keys))
    assert (outcome.exit_code, outcome.counts.documents.failed) == (2, 0)
    assert "'Dear reader,'" in str(outcome.error) and files_in(mill.out) == before
    (mill.source / "a.txt").unlink()
    keys.write_text("a.txt\n")
    outcome = correct(keys_file=str(keys))
    assert (outcome.exit_code, outcome.counts.documents.missing) == (0, 1)


def test_settle_takes_a_file_dated_far_ahead_and_waits_for_a_fast_clock(mill, correct):
    write_texts(mill.source, "far.txt", "near.txt")
    os.utime(mill.source / "far.txt", (0, time.time() + 10 * 365 * 86400))
    os.utime(mill.source / "near.txt", (0, time.time() + 120))
    assert correct(settle="1h").stats.documents_unsettled == 1
    assert set(files_in(mill.out)) == {"far.txt", "far.txt.json"}


@pytest.mark.parametrize(
    ("inherited", "reason"), [(lambda *_: None, "signal"), (signal.SIG_IGN, None)]
)
def test_a_hangup_asks_for_a_drain_except_under_nohup(inherited, reason):
    before, stop = signal.signal(signal.SIGHUP, inherited), StopRequest()
    try:
        with stop.on_signals():
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert stop.reason == reason
