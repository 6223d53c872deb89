"""The embedded ledger upgrades itself after a backup."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from db import schema
from pagemill.core.environment import Environment
from pagemill.core.errors import OutageError, SettingsError, StoppedEarly
from pagemill.runs.deadlines import Deadlines
from pagemill.runs.machine import this_process
from pagemill.runs.stopping import StopRequest
from tasks.runtime import interruptible
from tasks.runtime import workspace as workspace_module
from tasks.runtime.workspace import Workspace
from tests.support.deployments import Api, Job
from tests.support.mill import Command, wait_for, write_texts
from tests.support.old_ledger import make_old_ledger


@pytest.fixture
def old(home):
    """A workspace whose embedded ledger has the first schema."""
    with Workspace(Environment(home=home)) as workspace:
        workspace.unchecked_database.run(make_old_ledger)
        yield workspace


def ask(workspace, sql, **parameters):
    return workspace.unchecked_database.run(lambda tx: tx.value(sql, **parameters))


def within(seconds):
    return Deadlines(StopRequest(), time.time(), time.time() + seconds)


def version(workspace):
    return workspace.unchecked_database.run(schema.version)


def add_worker(workspace, machine="elsewhere", process="1-1", silent="0s"):
    sql = """
    INSERT INTO workers (job_id, run_id, host, machine, process, discovering, heartbeat_at)
    VALUES (1, 1, 'node-7', %(machine)s, %(process)s, false, now() - %(silent)s::interval)
    RETURNING id
    """
    ask(workspace, sql, machine=machine, process=process, silent=silent)


def test_commands_that_start_together_back_up_once_and_the_backup_restores(old, home):
    ledger = ask(old, "SELECT id FROM ledger")
    pagemill = Command(home, PAGEMILL_HOME=home)
    started = [pagemill.start("failures", "/text", "--json") for _ in range(2)]
    ended = [pagemill.finish(process) for process in started]
    assert all("Večer" in str(each.json) for each in ended)
    backup = home / "backups" / "ledger-0001.dump"
    assert sum(str(backup) in each.err for each in ended) == 1
    assert version(old) == schema.CURRENT_VERSION

    ask(old, "DELETE FROM faults RETURNING 1")
    restored = pagemill("migrate", "--restore", backup, "--json").json
    assert restored == {"from": schema.CURRENT_VERSION, "to": "0001"}
    assert ask(old, "SELECT message FROM failures") == "Večer"
    assert old.ledger_id == str(ledger)
    assert version(old) == schema.CURRENT_VERSION


def test_a_failed_backup_changes_nothing_and_neither_does_a_damaged_one(old, home):
    (home / "backups").write_text("in the way")
    with pytest.raises(OutageError, match=r"backup to .* failed.*unchanged"):
        old.job("/text")
    assert version(old) == "0001"

    (home / "backups").unlink()
    assert old.migrate() == "0001"
    (backup,) = (home / "backups").iterdir()
    backup.write_bytes(backup.read_bytes()[: backup.stat().st_size // 2])
    with pytest.raises(SettingsError, match="unchanged"):
        old.restore(backup)
    assert version(old) == schema.CURRENT_VERSION


def test_a_run_waits_for_an_older_versions_workers(old, home, monkeypatch, caplog):
    monkeypatch.setattr(workspace_module, "UPGRADE_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(interruptible, "GRACE_SECONDS", 0)
    add_worker(old, silent="1min")
    add_worker(old, this_process().machine, process="1-999999999999")  # Killed a moment ago.
    add_worker(old)
    with pytest.raises(schema.LedgerInUse, match="node-7"):
        old.job("/text")
    with ThreadPoolExecutor(1) as thread:
        opening = thread.submit(old.open_for_run, within(90))
        wait_for(lambda: "Waiting for an older" in caplog.text)
        with Workspace(old.environment) as hurried, pytest.raises(StoppedEarly):
            hurried.open_for_run(within(0))
        assert version(old) == "0001"
        assert not (home / "backups").exists()
        ask(old, "UPDATE workers SET state = 'left' WHERE id = 3 RETURNING id")
        opening.result()
    assert version(old) == schema.CURRENT_VERSION


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_deployed_run_upgrades_the_ledger_under_a_runner_that_is_up(home, engine, tmp_path):
    job = Job(tmp_path / "job", server=engine.url)
    write_texts(job.source, "a.txt")
    pagemill = Command(tmp_path, PAGEMILL_HOME=home)
    shown = pagemill("up", "--json").json
    pagemill("deploy", job.file)

    def go_back(tx):
        ledger = tx.value("SELECT id FROM ledger")
        make_old_ledger(tx)
        tx.run("UPDATE ledger SET id = %(id)s", id=ledger)

    with Workspace(Environment(home=home)) as workspace:
        workspace.unchecked_database.run(go_back)
    api = Api(shown["prefect_api_url"], shown["prefect_auth"])
    assert api.ending(api.start(job.name), 400)["name"] == "Done"
    assert (home / "backups" / "ledger-0001.dump").exists()


def test_a_users_own_database_waits_for_migrate(workspace):
    workspace.unchecked_database.run(make_old_ledger)
    with pytest.raises(SettingsError, match="pagemill migrate"):
        workspace.open_for_run(within(math.inf))
    add_worker(workspace)
    with pytest.raises(schema.LedgerInUse):
        workspace.migrate()
    ask(workspace, "UPDATE workers SET state = 'left' RETURNING id")
    assert workspace.migrate() == "0001"
    assert workspace.job("/text").name == "text"
    assert not (workspace.environment.home / "backups").exists()
