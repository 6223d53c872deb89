"""Random histories of workers, files and failures, against the ledger's invariants."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from db import (
    claims,
    completions,
    counts,
    documents,
    failures,
    jobs,
    partitions,
    planning,
    publishing,
    runs,
    workers,
)
from db.completions import Completion
from db.connection import Transaction
from db.documents import ClaimScope
from pagemill.core.errors import Fault
from pagemill.kinds.base import UnitPlan
from pagemill.kinds.recipes import Recipe
from pagemill.runs.machine import Process
from pagemill.runs.stats import Usage
from pagemill.settings import JobSettings
from pagemill.settings.choices import FailureChoice
from pagemill.storage import Entry
from pagemill.storage.item import Item

VITALS = workers.WorkerStats({}, [], holds_gpu=False, discovering=False, units_since_last=0)
WANT = claims.ClaimRequest("read", 3, ["r"], shared_engine=True, partition_size=4)

keys, worker_numbers, picks = st.sampled_from("abc"), st.integers(0, 1), st.integers(0, 99)
contents = st.text("wxyz", max_size=4)
"""A file's content is its stamp, and each letter is a page."""


class Ledger(RuleBasedStateMachine):
    def __init__(self, database, number):
        super().__init__()
        self.run = database.run
        job_settings = JobSettings(kind="ocr", source="in", destination=f"out{number}")
        recipe = Recipe({"read": {}}, {"read": "r"}, "r")
        self.job = self.run(jobs.declare, job_settings, recipe, "m", adopting=False)[0].id
        run_id, process = self.run(runs.begin, self.job, "run", None), Process("h", "m", "1-1")
        joined = [
            self.run(workers.join, self.job, run_id, process, discovering=False) for _ in "ab"
        ]
        self.workers = [ClaimScope(self.job, worker, "r") for worker in joined]
        self.files, self.published = {}, {}
        self.units, self.documents = [], []
        """What workers believe that they hold."""
        self.revoked = set()

    def sql(self, query):
        return self.run(lambda tx: tx.run(query, job=self.job).all())

    @rule(key=keys, content=contents)
    def list_file(self, key, content):
        self.files[key] = content
        self.run(documents.register, self.job, [Item(Entry(key, 1, content, 0))], 0)

    @rule(key=keys)
    def lose_file(self, key):
        self.files.pop(key, None)
        ids = self.run(documents.ids_by_key, self.job, [key])
        self.run(documents.set_aside, list(ids.values()), "missing")

    @rule(worker=worker_numbers, step=st.sampled_from(["plan", "publish"]))
    def claim_documents(self, worker, step):
        found = self.run(documents.claim, self.workers[worker], documents.new_claim(), step, 2)
        self.documents += [(worker, step, document) for document in found]

    @rule(worker=worker_numbers, reply_is_lost=st.booleans())
    def claim_units(self, worker, reply_is_lost=False):
        me, token = self.workers[worker], documents.new_claim()
        found = self.run(claims.claim, me, token, WANT)
        if reply_is_lost:
            found = self.run(
                lambda tx: claims.claim(Transaction(tx.connection, repeated=True), me, token, WANT)
            )
        live = {unit.id for _, unit in self.units if unit.claim not in self.revoked}
        assert not live & {unit.id for unit in found or []}
        self.units += [(worker, unit) for unit in found or []]

    @precondition(lambda self: self.documents)
    @rule(pick=picks)
    def finish_document(self, pick):
        _, step, document = self.documents.pop(pick % len(self.documents))
        content = document.item.entry.stamp
        if step == "plan":
            pages = [UnitPlan("page", "read", n, 0, c, {"c": c}) for n, c in enumerate(content, 1)]
            held = self.run(planning.commit, ["read"], [planning.Plan(document, content, pages)])
        else:
            units = self.run(publishing.contents, [document])[document.id].units
            state = "partial" if any(unit.error for unit in units) else "done"
            publication = publishing.Publication(document, state, None, 0)
            if held := self.run(publishing.commit, self.job, [publication]):
                assert content == self.files[document.key]
                assert all(u.error or u.result == content[u.number - 1] for u in units)
                assert len(units) == len(content)
                self.published[document.key] = content
        assert not (held and document.claim in self.revoked)

    @precondition(lambda self: self.units)
    @rule(pick=picks, state=st.sampled_from(["done", "done", "pending", "failed"]))
    def finish_unit(self, pick, state):
        worker, unit = self.units.pop(pick % len(self.units))
        result = unit.reusable.result if unit.reusable else f'"{unit.unit.spec["c"]}"'
        ending = (
            {"result": result, "recipe": "r"} if state == "done" else {"error": Fault("x", "y")}
        )
        completion = Completion(unit, "done", state, "read", 1, unit.crashes, Usage(), **ending)
        commit = (completions.commit, self.workers[worker].worker_id, [completion])
        assert not (self.run(*commit).unit_ids and unit.claim in self.revoked)
        assert not self.run(*commit).unit_ids

    @rule(worker=worker_numbers)
    def freeze_and_wake(self, worker):
        self.run(workers.reap, self.job, [self.workers[worker].worker_id], by_lease=False)
        self.revoked |= {
            held[-1].claim for held in self.units + self.documents if held[0] == worker
        }
        assert self.run(workers.beat, self.workers[worker], VITALS).was_lost

    @rule(mend=st.sampled_from([failures.retry, failures.dismiss]))
    def mend(self, mend):
        self.run(mend, self.job, FailureChoice())

    @rule(worker=worker_numbers)
    def end_finished_partitions(self, worker):
        self.run(partitions.end_finished, self.workers[worker], spared=[])

    @invariant()
    def only_pending_units_are_in_partitions_and_only_in_open_ones(self):
        assert not self.sql("""
            SELECT u.id FROM units u JOIN partitions p ON p.id = u.partition_id
            WHERE u.job_id = %(job)s AND (u.state <> 'pending' OR p.state <> 'open')""")

    @rule()
    def add_up(self):
        self.run(counts.add_up, self.job)

    @invariant()
    def the_counters_equal_the_rows(self):
        counted = self.run(counts.read, self.job)
        [pages] = self.sql("""
            SELECT count(*) FILTER (WHERE state = 'done'),
                   count(*) FILTER (WHERE state = 'pending'),
                   count(*) FILTER (WHERE state = 'failed' AND NOT dismissed)
            FROM pages WHERE job_id = %(job)s AND NOT aside""")
        assert tuple(pages) == (counted.pages.done, counted.pages.pending, counted.pages.failed)
        assert counted.documents.done + counted.documents.pending == len(self.files)

    def teardown(self):
        """Whatever happened, one healthy worker can finish the job."""
        for _ in range(40):
            while self.documents:
                self.finish_document(0)
            while self.units:
                self.finish_unit(0, "done")
            self.sql("UPDATE units SET not_before = NULL WHERE job_id = %(job)s RETURNING id")
            self.sql("""
                UPDATE workers SET heartbeat_at = now() - interval '10s'
                WHERE job_id = %(job)s RETURNING id""")
            self.claim_documents(0, "plan")
            self.claim_documents(0, "publish")
            self.claim_units(0)
            if not (self.units or self.documents):
                break
        assert self.run(counts.read, self.job).documents.pending == 0
        assert self.files.items() <= self.published.items()


def test_no_history_loses_a_page_or_lets_a_stale_worker_write(workspace):
    numbers = iter(range(10**6))
    run_state_machine_as_test(
        lambda: Ledger(workspace.database, next(numbers)),
        settings=settings(max_examples=25, stateful_step_count=50),
    )
