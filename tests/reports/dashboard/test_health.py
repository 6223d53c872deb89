from dataclasses import replace

import pytest

from pagemill.reports.dashboard import facts
from pagemill.reports.dashboard.forecast import finish_in_words, progress_in_words
from pagemill.reports.dashboard.health import assess
from pagemill.runs.stopping import StopReason
from tests.support.snapshots import NIGHTLY, PAUSED, ago, counted, deployed, run, snapshot, worker

HALF = counted(600, pending=600)
OUT_OF_TIME = {"message": "time budget"}
RETRY = replace(run("stopped", message=StopReason.CHOICE_DONE), purpose="retry")


def nights(*backlogs):
    return [run("stopped", backlog=backlog, **OUT_OF_TIME) for backlog in backlogs]


CASES = {
    "done": (snapshot(run("done")), "healthy", None),
    "running": (snapshot(run("running", worker()), counts=HALF), "healthy", None),
    "never run": (snapshot(), "needs attention", "No run"),
    "crashed": (snapshot(run("crashed", worker("lost")), counts=HALF), "unhealthy", "crashed"),
    "crashed with nothing known left": (snapshot(run("crashed")), "unhealthy", "crashed"),
    "crashed, then done": (snapshot(run("done"), run("crashed")), "healthy", None),
    "crashed, then a retry": (snapshot(RETRY, run("crashed"), counts=HALF), "unhealthy", "crashed"),
    "a retry between nights": (
        snapshot(RETRY, *nights(600), counts=HALF, **NIGHTLY),
        "healthy",
        None,
    ),
    "a retry is no night": (
        snapshot(RETRY, run("done", started=ago(hours=26)), **NIGHTLY),
        "unhealthy",
        "was due",
    ),
    "failed": (snapshot(run("failed", message="x")), "unhealthy", "failed"),
    "planned": (snapshot(run("planned"), counts=HALF), "needs attention", "no worker"),
    "out of time, and scheduled": (snapshot(*nights(600), counts=HALF, **NIGHTLY), "healthy", None),
    "out of time, for good": (snapshot(*nights(600), counts=HALF), "needs attention", "work left"),
    "interrupted, though scheduled": (
        snapshot(run("stopped", message="signal"), counts=HALF, **NIGHTLY),
        "needs attention",
        "signal",
    ),
    "missed a night": (
        snapshot(run("done", started=ago(hours=26)), **NIGHTLY),
        "unhealthy",
        "due at 2026-03-10 02:00",
    ),
    "not yet due, whatever the last run's settings say": (
        snapshot(
            run("done", started=ago(hours=26)), schedule="0 2 * * *", **deployed(ago(hours=-2))
        ),
        "healthy",
        None,
    ),
    "paused": (snapshot(run("done", started=ago(days=9)), **PAUSED), "healthy", None),
    "paused, with work left": (
        snapshot(*nights(600), counts=HALF, **PAUSED),
        "needs attention",
        "work left",
    ),
    "a paused run": (snapshot(run("stopped", message="pause")), "needs attention", "Resume it"),
    "deployed, and not due yet": (snapshot(**deployed(ago(hours=-2))), "healthy", None),
    "missed its first night": (snapshot(**NIGHTLY), "unhealthy", "was due"),
    "unreadable schedule": (snapshot(run("done"), schedule="nightly"), "healthy", None),
    "every worker silent": (
        snapshot(run("running", worker("silent", silent=20))),
        "unhealthy",
        "heard for 20 s",
    ),
    "one worker silent": (
        snapshot(run("running", worker(), worker("silent"))),
        "needs attention",
        "1 worker went silent",
    ),
    "one worker lost": (
        snapshot(run("running", worker(), worker("lost"))),
        "needs attention",
        "Lost 1 worker",
    ),
    "a worker's own run crashed": (
        snapshot(run("running", worker()), run("crashed", worker("lost"), seconds=30)),
        "needs attention",
        "Lost 1 worker",
    ),
    "running after a crash": (
        snapshot(run("running", worker()), run("crashed", worker("lost"), started=ago(hours=1))),
        "healthy",
        None,
    ),
    "engine down": (snapshot(run("running", worker(engine="down"))), "unhealthy", "went down"),
    "engine restarted": (
        snapshot(run("running", worker(restarts=2))),
        "needs attention",
        "2 times",
    ),
    "stalled": (
        snapshot(
            run("running", worker(), seconds=3600), counts=HALF, minutes=[(ago(minutes=40), 5)]
        ),
        "needs attention",
        "40 min",
    ),
    "some failures": (
        snapshot(run("done with failures"), counts=counted(9, failed=1)),
        "needs attention",
        "1 page.",
    ),
    "mostly failures": (
        snapshot(run("done with failures"), counts=counted(1, failed=9)),
        "unhealthy",
        "9 pages",
    ),
    "falling behind": (
        snapshot(*nights(600, 500, 400, 300), counts=HALF, **NIGHTLY),
        "needs attention",
        "from 300 to 600",
    ),
    "catching up": (snapshot(*nights(600, 700, 400, 300), counts=HALF, **NIGHTLY), "healthy", None),
}


@pytest.mark.parametrize(("job", "level", "words"), CASES.values(), ids=CASES)
def test_verdict(job, level, words):
    health = assess(job)
    assert health.level == level
    assert words in health.findings[0].text if words else not health.findings


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (NIGHTLY | {"timezone": "Europe/Helsinki"}, "2026-03-11 04:00 EET"),
        (PAUSED, "paused in Prefect"),
        (deployed(), "not scheduled"),
        ({"schedule": "0 2 * * *"}, "not deployed"),
    ],
)
def test_the_next_run_is_prefects(job, words):
    assert facts.progress(snapshot(**job))["Next run"] == words


def test_a_job_that_could_not_list_its_source_is_not_finished():
    assert finish_in_words(snapshot(run("failed"), counts=counted())).startswith("unknown")
    assert finish_in_words(snapshot(run("done"), counts=counted())) == "nothing is left to do"


def test_dismissed_failures_leave_the_verdict():
    assert assess(snapshot(run("done with failures"))).state == "done"


def test_a_remedy_can_be_pasted():
    [finding] = assess(snapshot(run("crashed"), counts=HALF)).findings
    assert finding.command == "pagemill worker 's3://out/a b'"


def test_a_young_run_finishes_at_its_own_rate():
    job = snapshot(run("running", seconds=120, pages_done=40), counts=HALF)
    assert finish_in_words(job) == "in about 30 min, at 2026-03-10 04:30 UTC"


def test_an_old_run_finishes_at_its_recent_rate():
    minutes = [(ago(minutes=50), 500), *((ago(minutes=n), 10) for n in range(10, 0, -1))]
    job = snapshot(run("running", seconds=3600, pages_done=600), counts=HALF, minutes=minutes)
    assert finish_in_words(job) == "in about 1 h 00 min, at 2026-03-10 05:00 UTC"


def test_no_finish_is_promised_beyond_the_budget():
    job = snapshot(run("running", seconds=120, pages_done=40), counts=HALF, stop_at="04:10")
    assert finish_in_words(job).endswith("this run must end by 2026-03-10 04:10 UTC")


def test_a_stopped_job_needs_more_nights():
    job = snapshot(run("stopped", seconds=3600, pages_done=250, **OUT_OF_TIME), counts=HALF)
    assert finish_in_words(job) == "needs about 2 h 24 min of running, or 3 more runs like the last"


def test_no_finish_is_promised_while_listing():
    job = snapshot(run("running", pages_done=40), counts=HALF, listing=True)
    assert finish_in_words(job).startswith("unknown")


def test_only_all_is_a_hundred_percent():
    assert progress_in_words(snapshot(counts=counted(9_999_999, pending=1))).startswith("99%")
