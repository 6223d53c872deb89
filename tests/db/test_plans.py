"""The queries on a run's path read only the rows that they are about, however large the ledger."""

from dataclasses import replace

import pytest

from db import (
    claims,
    counts,
    documents,
    failures,
    partitions,
    planning,
    publishing,
    schema,
    workers,
)
from db.connection import Database
from pagemill.kinds.base import UnitPlan
from pagemill.settings.choices import FailureChoice
from pagemill.storage import Entry
from pagemill.storage.item import Item
from tests.support import ledgers

EACH = 3000
"""Documents in each state. Any scan of them reads more rows than a query is allowed."""
FEW = 1000

ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
WHERE relnamespace = 'pagemill'::regnamespace AND relname ~ '^(units|documents|parts|attempts)'
"""


@pytest.fixture(scope="module", params=["no statistics", "stale statistics", "analyzed"])
def ledger(cluster, request):
    database = Database(cluster.new_database(), 10)
    database.run(schema.prepare)
    for table in ("units", "documents"):
        database.run(lambda tx, t=table: tx.run(f"ALTER TABLE {t} SET (autovacuum_enabled = off)"))
    job = ledgers.declare(database)
    for number, state in enumerate(["done", "working", "new"]):
        database.run(ledgers.add_documents, job, number * EACH, EACH, state)
        if request.param == {0: "stale statistics", 2: "analyzed"}.get(number):
            database.run(lambda tx: tx.run("ANALYZE"))
    yield database, ledgers.join(database, job)
    database.close()


@pytest.fixture
def frugal(ledger):
    def run(query, *args, **kwargs):
        def counted(tx):
            before = tx.value(ROWS_READ)
            result = query(tx, *args, **kwargs)
            assert tx.value(ROWS_READ) - before < FEW, query.__name__
            return result

        return ledger[0].run(counted)

    return run


def test_claiming_completing_and_publishing(ledger, frugal):
    me = ledger[1]
    assert frugal(claims.any_due, me, "read")
    assert not frugal(claims.any_due, me, "text")
    claimed = frugal(ledgers.claim, me, 20, partition_size=100)
    assert frugal(ledgers.complete, me, claimed).ready_documents == 2
    ready = frugal(documents.claim, me, documents.new_claim(), "publish", 16)
    contents = frugal(publishing.contents, ready).values()
    assert [len(found.units) for found in contents] == [ledgers.PAGES_IN_A_DOCUMENT] * 2
    publications = [publishing.Publication(document, "done", None, 0) for document in ready]
    assert len(frugal(publishing.commit, me.job_id, publications)) == 2


def test_discovering_and_planning(ledger, frugal):
    me = ledger[1]
    listed = [Item(Entry(f"box/{n:09d}.pdf", 1, "changed", 0)) for n in range(5)]
    assert frugal(documents.register, me.job_id, listed, -2).changed == 5
    assert frugal(planning.priority_needed, me, "read", 100) == -2
    assert not frugal(documents.claim, me, documents.new_claim(), "spool", 3)
    # The five that changed come first. Then small documents share the room of four large ones.
    for count in (5, 4 * documents.HEAVIEST // documents.LIGHTEST):
        new = frugal(documents.claim, me, documents.new_claim(), "plan", 4)
        plans = [planning.Plan(d, "hash", [UnitPlan("page", "read", 1, 0, d.key)]) for d in new]
        assert len(frugal(planning.commit, ["read"], plans)) == count


def test_status_and_heartbeats(ledger, frugal):
    me = ledger[1]
    assert frugal(counts.read, me.job_id).pages.pending > FEW
    assert frugal(failures.groups, me.job_id, FailureChoice(), 3) == []
    frugal(ledgers.claim, me, 20, partition_size=100)
    assert frugal(workers.reap, me.job_id, [me.worker_id], by_lease=True) == 1


def test_a_claim_from_a_large_partition_reads_only_its_start(ledger, frugal):
    database, me = ledger[0], replace(ledger[1], only_priority=-1)
    database.run(ledgers.claim, me, 20, partition_size=5 * FEW)
    database.run(ledgers.claim, me, 20)  # It clears the leased units from the index of free ones.
    assert len(frugal(ledgers.claim, me, 20)) == 20
    assert frugal(claims.count_due, me, "read", 100) == 100
    assert not frugal(claims.any_due, me, "text", ["read"])
    frugal(partitions.end_finished, me, spared=[])
