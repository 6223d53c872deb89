"""The loops that claim documents for spooling, planning and publishing."""

import asyncio

from db import documents
from tasks import plan
from tests.support.mill import numbered_records, write_lines
from tests.support.packages import tarred, write_files


def test_a_claim_that_is_heavier_than_expected_only_delays_the_next(mill, correct, monkeypatch):
    # A compressed TAR's members are claimed in their own order, so large ones may follow a small.
    members = {"a.txt": b"Small."} | {f"{name}.txt": name.encode() * 900 for name in "bcde"}
    write_files(mill.source, {"p.tgz": tarred(members, "gz")})
    monkeypatch.setattr(documents, "LIGHTEST", 100)
    monkeypatch.setattr(documents, "HEAVIEST", 900)
    monkeypatch.setattr("tasks.runtime.claiming.HEAVIEST", 900)
    monkeypatch.setattr(plan, "AT_ONCE", 1)
    monkeypatch.setattr("tasks.runtime.claiming.CLAIM_SPACING", 0)
    outcome = correct(unpack=True, purpose="plan")
    assert (outcome.error, outcome.counts.documents.unplanned) == (None, 0)


def test_planning_starts_again_if_a_file_changes_while_it_ends(mill, correct, monkeypatch):
    write_lines(mill.source / "a.jsonl", numbered_records(2))
    each_document, ended = plan.each_document, []

    async def spooling_ends_first(run, step, handle, *, until, **options):
        # As if it had seen that all was planned, just before the record file turned up.
        if step == "spool" and not ended:
            return ended.append(step)
        async with asyncio.timeout(10):
            return await each_document(run, step, handle, until=until, **options)

    monkeypatch.setattr(plan, "each_document", spooling_ends_first)
    outcome = correct(purpose="plan")
    assert (outcome.error, outcome.counts.chunks.pending) == (None, 2)
