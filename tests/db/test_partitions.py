"""Leasing partitions, sharing them near the end, and getting past a worker that is frozen."""

import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from db import claims, completions, documents, partitions, runs, workers
from db.completions import Completion
from pagemill.runs.stats import Usage
from tests.support import ledgers
from tests.support.old_ledger import make_old_ledger

BEAT = workers.WorkerStats({}, [], holds_gpu=False, discovering=False, units_since_last=3)


class Ledger:
    """A job of ten-page documents, with two workers. A wait for a lock fails the test."""

    def __init__(self, database):
        self.database, self.job = database, ledgers.declare(database)
        self.one, self.other = (ledgers.join(database, self.job) for _ in range(2))

    def run(self, query, *args, **kwargs):
        def impatient(tx):
            assert not tx.repeated, "it waited for a lock"
            tx.run("SET LOCAL lock_timeout = '2s'")
            return query(tx, *args, **kwargs)

        return self.database.run(impatient)

    def sql(self, statement):
        return self.run(lambda tx: tx.column(statement))

    def add(self, count):
        self.run(ledgers.add_documents, self.job, 0, count, "working")

    def claim(self, worker, limit, stage="read", **changes):
        request = claims.ClaimRequest(stage, limit, ["r"], shared_engine=False, **changes)
        return self.run(claims.claim, worker, documents.new_claim(), request) or []

    def hand_on(self, worker, claimed):
        moved = [Completion(c, "handoff", "pending", "check", 0, 0, Usage()) for c in claimed]
        self.run(completions.commit, worker.worker_id, moved)

    def publishable(self, worker):
        return [
            d.id for d in self.run(documents.claim, worker, documents.new_claim(), "publish", 9)
        ]

    def documents_of(self, claimed):
        leased = f"FROM units WHERE partition_id = {claimed[0].partition}"
        return self.sql(f"SELECT DISTINCT document_id {leased} ORDER BY 1")

    @contextmanager
    def frozen_in(self, query):
        """Hold a transaction open after this query, as a worker does that gets SIGSTOP."""
        has_run, may_commit = threading.Event(), threading.Event()

        def freeze(tx):
            query(tx)
            has_run.set()
            may_commit.wait()

        thread = threading.Thread(target=self.database.run, args=[freeze])
        thread.start()
        try:
            assert has_run.wait(30)
            yield
        finally:
            may_commit.set()
            thread.join()


@pytest.fixture
def ledger(workspace):
    return Ledger(workspace.database)


def test_each_worker_leases_whole_documents_of_its_own(ledger):
    ledger.add(9)
    first, second = ledger.claim(ledger.one, 3), ledger.claim(ledger.other, 3)
    assert (len(first), len(second)) == (3, 3)
    assert (ledger.documents_of(first), ledger.documents_of(second)) == ([1, 2, 3, 4, 5], [6, 7])


def test_a_huge_document_is_leased_in_page_ranges(ledger):
    ledger.add(1)
    first, second = (ledger.claim(w, 2, partition_size=2) for w in (ledger.one, ledger.other))
    assert [unit.unit.number for unit in first + second] == [1, 2, 5, 6]
    assert ledger.sql("SELECT units FROM partitions ORDER BY id") == [4, 4]


def test_a_later_stage_stays_with_its_worker_and_holds_up_no_new_partition(ledger):
    ledger.add(4)
    first = ledger.claim(ledger.one, 10, partition_size=10)
    ledger.hand_on(ledger.one, first)
    second = ledger.claim(ledger.one, 10, partition_size=10)
    assert second[0].partition != first[0].partition
    ledger.sql("UPDATE units SET not_before = not_before - interval '1 hour' RETURNING id")
    assert not ledger.claim(ledger.other, 10, "check", earlier_stages=["read"])
    checked = ledger.claim(ledger.one, 10, "check")
    assert {(u.id, u.partition) for u in checked} == {(u.id, u.partition) for u in first}


def test_an_idle_worker_takes_unstarted_documents_first_and_then_pages(ledger):
    ledger.add(2)
    ledger.sql(
        f"UPDATE workers SET state = 'left' WHERE id = {ledger.other.worker_id} RETURNING id"
    )
    ledger.claim(ledger.one, 2)
    ledger.run(workers.beat, ledger.one, BEAT)
    assert not ledger.claim(ledger.other, 20, worth_taking=None)
    assert not ledger.claim(ledger.other, 20, worth_taking=19)
    assert [u.document.id for u in ledger.claim(ledger.other, 20)] == [2] * 10
    assert [u.unit.number for u in ledger.claim(ledger.other, 20)] == [7, 8, 9, 10]
    assert [u.unit.number for u in ledger.claim(ledger.one, 20, worth_taking=None)] == [3, 4, 5, 6]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=9))
def test_a_cut_leaves_the_started_document_whole_unless_it_is_the_only_one(sizes):
    row = [document for document, size in enumerate(sizes) for _ in range(size)]
    kept, taken = row[: partitions.cut(row)], row[partitions.cut(row) :]
    assert taken
    if len(sizes) > 1:
        assert kept
        assert not set(kept) & set(taken)
    else:
        assert len(taken) - len(kept) in (0, 1)


def test_the_ledger_records_how_each_partition_ended(ledger):
    ledger.add(3)
    done, stopped = (ledger.claim(ledger.one, 10, partition_size=10) for _ in range(2))
    lost = ledger.claim(ledger.other, 4, partition_size=10)
    ledger.run(ledgers.complete, ledger.one, done + stopped[:3])
    ledger.run(partitions.end_finished, ledger.one, spared=[])
    assert ledger.sql("SELECT state FROM partitions ORDER BY id") == ["done", "open", "open"]
    ledger.run(workers.reap, ledger.job.id, [ledger.other.worker_id], by_lease=False)
    ledger.run(workers.leave, ledger.one, BEAT)
    ended = ledger.run(partitions.ended, [u[0].partition for u in (done, stopped, lost)])
    assert sorted((p.id, p.state, p.handed_back) for p in ended) == [
        (1, "done", 0),
        (2, "stopped", 7),
        (3, "lost", 10),
    ]
    assert ledger.sql("SELECT count(*) FROM attempts GROUP BY partition_id ORDER BY 1") == [
        3,
        4,
        10,
    ]
    assert len(ledger.claim(ledgers.join(ledger.database, ledger.job), 99)) == 17


def test_a_document_is_published_by_the_worker_that_has_it_unless_that_is_silent(ledger):
    ledger.add(1)
    ledger.run(ledgers.complete, ledger.one, ledger.claim(ledger.one, 10))
    assert not ledger.publishable(ledger.other)
    ledger.sql("UPDATE workers SET heartbeat_at = now() - interval '10s' RETURNING id")
    assert ledger.publishable(ledger.other) == [1]


def test_a_worker_frozen_in_a_claim_or_a_heartbeat_holds_up_nobody(ledger):
    ledger.add(4)

    def claim_and_beat(tx):
        assert ledgers.claim(tx, ledger.one, 5)
        workers.beat(tx, ledger.one, BEAT)

    with ledger.frozen_in(claim_and_beat):
        claimed = ledger.claim(ledger.other, 10)
        assert ledger.run(ledgers.complete, ledger.other, claimed).ready_documents == 1
        ledger.run(workers.beat, ledger.other, BEAT)
        ledger.run(workers.reap, ledger.job.id, [], by_lease=True)
    assert sum(units for _, units in ledger.run(runs.throughput, ledger.job.id, 1)) == 6


def test_two_workers_that_end_a_document_at_once_neither_wait_nor_lose_it(ledger):
    ledger.add(1)
    first, second = (ledger.claim(w, 5, partition_size=0) for w in (ledger.one, ledger.other))
    with ledger.frozen_in(lambda tx: ledgers.complete(tx, ledger.one, first)):
        assert len(ledger.run(ledgers.complete, ledger.other, second).unit_ids) == 5
        assert not ledger.publishable(ledger.other)
    assert ledger.publishable(ledger.other) == [1]


def test_twins_are_not_claimed_by_two_workers_at_the_same_moment(ledger):
    ledger.add(2)
    ledger.sql("UPDATE units SET identity = md5(number::text)::uuid RETURNING id")
    with ledger.frozen_in(lambda tx: ledgers.claim(tx, ledger.one, 4)):
        assert [u.unit.number for u in ledger.claim(ledger.other, 10)] == [5, 6, 7, 8, 9, 10]


def test_a_suspect_goes_alone_only_when_no_other_claim_is_under_way(ledger):
    ledger.add(2)
    with ledger.frozen_in(lambda tx: ledgers.claim(tx, ledger.one, 1)):
        ledger.sql("UPDATE units SET crashes = 3 WHERE id = 20 RETURNING id")
        assert not ledger.run(ledgers.claim, ledger.other, 5)
    ledger.run(workers.leave, ledger.one, replace(BEAT, units_since_last=0))
    assert [unit.id for unit in ledger.run(ledgers.claim, ledger.other, 5)] == [20]


def test_the_first_releases_work_in_progress_goes_into_partitions(workspace):
    def leave_work(tx):
        make_old_ledger(tx)
        tx.run("""
            INSERT INTO workers (job_id, run_id, host, machine, process, discovering, heartbeat_at)
            VALUES (1, 1, 'h', 'm', '1-1', false, now() - interval '1 hour');
            UPDATE documents SET state = 'working';
            INSERT INTO units (job_id, document_id, kind, stage, number, index, identity, spec,
                               state, priority, worker_id, claim, crashes)
            SELECT 1, document, 'page', 'read', n, 0, md5(document || '.' || n)::uuid, '{}',
                   'pending', 0, nullif(n, 2), nullif(n, 2), 2 * (n - 1) * (document - 1)
            FROM generate_series(1, 2) document, generate_series(1, 2) n""")

    workspace.unchecked_database.run(leave_work)
    workspace.migrate()
    run, me = workspace.database.run, ledgers.join(workspace.database, workspace.job("/text"))
    assert run(workers.reap, 1, [1], by_lease=False) == 1
    claimed = run(ledgers.claim, me, 10)
    assert (len(claimed), len({unit.partition for unit in claimed})) == (4, 1)
    assert run(ledgers.complete, me, claimed).ready_documents == 2
