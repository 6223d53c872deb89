from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.script import ScriptDirectory

from db import counts, doubts, schema
from db.connection import Database
from pagemill.core import jsontext
from pagemill.core.errors import OutageError, SettingsError
from tests.support.old_ledger import make_old_ledger


def test_the_version_in_the_file_names_is_alembics():
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_current_head() == schema.CURRENT_VERSION


def test_the_suites_ledgers_are_migrated_and_have_ids_of_their_own(cluster, workspace):
    other = Database(cluster.new_ledger(), 10)
    assert other.run(schema.version) == schema.CURRENT_VERSION
    assert other.run(schema.prepare) != workspace.ledger_id
    assert other.run(lambda tx: tx.value("SHOW fsync")) == "off"


def test_racing_first_users_set_up_one_ledger_in_its_own_schema(cluster):
    empty = cluster.new_database()
    databases = [Database(empty, 10) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda database: database.run(schema.prepare), databases))) == 1
    public = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"
    assert databases[0].run(lambda tx: tx.value(public)) == 0


@pytest.mark.parametrize(("version", "remedy"), [("0000", "pagemill migrate"), ("9999", "Upgrade")])
def test_another_schema_version_is_refused(workspace, monkeypatch, version, remedy):
    monkeypatch.setattr(schema, "KNOWN_VERSIONS", ["0000", *schema.KNOWN_VERSIONS])
    change = "UPDATE alembic_version SET version_num = %(v)s"
    workspace.database.run(lambda tx: tx.run(change, v=version))
    with pytest.raises(SettingsError, match=remedy):
        workspace.database.run(schema.prepare)


def test_a_wrong_url_is_a_settings_error_that_keeps_its_secret(database_url):
    for url in ("mysql://me:hunter2@127.0.0.1/x", database_url.replace("?", "_absent?")):
        with pytest.raises(SettingsError, match="PAGEMILL_DATABASE_URL") as refusal:
            Database(url, 10).run(schema.prepare)
        assert "hunter2" not in str(refusal.value)


def test_a_database_that_stays_away_is_an_outage(tmp_path):
    with pytest.raises(OutageError, match="stayed away"):
        Database(f"postgresql:///x?host={tmp_path}", 0.2).run(schema.prepare)


def test_an_upgraded_ledger_keeps_its_rows_and_suits_logical_replication(workspace):
    database = workspace.unchecked_database
    database.run(make_old_ledger)
    workspace.migrate()
    database.run(lambda tx: tx.run("CREATE PUBLICATION everything FOR ALL TABLES"))
    database.run(counts.add_up, 1)
    assert database.run(counts.read, 1).documents.pending == 2
    assert database.run(lambda tx: tx.column("DELETE FROM attempts RETURNING number")) == [1, 1]
    assert database.run(lambda tx: tx.column("DELETE FROM faults RETURNING message")) == ["Večer"]
    without_keys = """
    SELECT relname FROM pg_class c
    WHERE relnamespace = 'pagemill'::regnamespace AND relkind = 'r'
      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
    """
    assert database.run(lambda tx: tx.column(without_keys)) == []


def test_an_upgraded_ledger_counts_old_warnings_as_doubts(workspace):
    database = workspace.unchecked_database
    database.run(make_old_ledger)
    add = """
    INSERT INTO units (job_id, document_id, kind, stage, number, index, identity, spec, state,
                       priority, method, result)
    VALUES (1, 1, 'page', 'read', %(number)s, 0, gen_random_uuid(), '{}', 'done', 0, 'builtin',
            %(result)s)
    """
    for number, warnings in enumerate([[], ['No "blocks": here.']], 1):
        result = jsontext.dumps({"warnings": warnings, "blocks": [{"text": "\0"}]})
        database.run(lambda tx, **row: tx.run(add, **row), number=number, result=result)
    workspace.migrate()
    pages = database.run(counts.read, 1).pages
    [page] = database.run(doubts.worst, 1, 5)
    assert (pages.done, pages.doubtful, page["page"], page["confidence"]) == (2, 1, 2, None)
    assert page["doubts"] == [{"cause": "warning", "message": 'No "blocks": here.'}]
