"""Stored jobs across versions, and rows that must be added only once."""

import json

import pytest

from db import checkpoints, jobs, runs, schema, workers
from db.connection import Database
from pagemill.core.errors import SettingsError
from pagemill.runs.machine import this_process
from pagemill.settings import JobSettings
from tests.support.ledgers import declare
from tests.support.mill import write_texts
from tests.support.old_ledger import make_old_ledger


def store(database, values, *columns):
    for column in columns:
        change = f"UPDATE jobs SET {column} = ({column}::jsonb || %(v)s::jsonb)::json WHERE id = 1"
        database.run(lambda tx, change=change: tx.run(change, v=json.dumps(values)))


@pytest.mark.parametrize("setting", [{"telepathy": True}, {"engine": "of-the-future"}])
def test_a_job_with_an_unknown_setting_is_listed_but_not_resumed(mill, engine, setting):
    write_texts(mill.source, "a.txt")
    mill.run("correct", server=engine.url)
    database = mill.workspace.database
    declare(database)
    store(database, setting, "settings", "all_settings")
    assert [job.name for job in database.run(jobs.every)] == ["out", "text"]
    with pytest.raises(SettingsError, match=next(iter(setting))):
        mill.resume("worker")
    assert mill.run("correct", server=engine.url).exit_code == 0
    assert mill.job.problem is None


def test_a_job_keeps_the_defaults_that_it_was_stored_with(workspace):
    database, usual = workspace.database, JobSettings.model_fields["max_attempts"].default
    declare(database)
    assert (
        database.run(lambda tx: tx.value("SELECT all_settings FROM jobs"))["max_attempts"] == usual
    )
    store(database, {"max_attempts": usual + 1, "telepathy": False}, "all_settings")
    [job] = database.run(jobs.every)
    assert (job.settings.max_attempts, job.problem) == (usual + 1, None)


def test_a_repeated_begin_or_join_leaves_one_row(workspace):
    database, job = workspace.database, declare(workspace.database)
    [run_id] = {database.run(runs.begin, job.id, "run", None, 7) for _ in range(2)}
    for token in (7, 7, 8):
        database.run(workers.join, job.id, run_id, this_process(), discovering=True, token=token)
    assert len(database.run(runs.recent, job.id, 5)) == 1
    assert len(database.run(runs.workers_of, [run_id])) == 2


def test_a_released_job_accepts_its_dest_which_has_no_checkpoint(database_url):
    database = Database(database_url, 10)
    database.run(make_old_ledger)
    database.run(schema.migrate)
    [job] = database.run(jobs.every)
    assert (job.settings.source, database.run(checkpoints.accepted, job.id)) == ("/raw", {"": 0})
    database.close()
