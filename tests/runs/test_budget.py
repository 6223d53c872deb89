import math
from datetime import UTC, datetime

import pytest

from pagemill.runs.budget import Budget, end_time, next_occurrence
from pagemill.runs.signals import StopRequest
from pagemill.settings import JobSettings


def settings(**budgets):
    return JobSettings(kind="ocr", source="a", destination="b", **budgets)


def epoch(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("started", "expected"),
    [
        ("2026-01-10T00:00", "2026-01-10T04:00"),
        ("2026-01-10T04:00", "2026-01-11T04:00"),
        ("2026-03-28T20:00", "2026-03-29T03:00"),  # The clocks go forward that night.
    ],
)
def test_stop_at_follows_the_jobs_clocks(started, expected):
    assert next_occurrence("06:00", "Europe/Helsinki", epoch(started)) == epoch(expected)


def test_the_earliest_limit_ends_the_run(monkeypatch):
    started = epoch("2026-01-10T00:00")
    assert end_time(settings(), started) == math.inf
    both = settings(time_budget="6h", stop_at="2:00", timezone="UTC")
    assert end_time(both, started) == started + 7200
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(started + 60)))
    assert end_time(both, started) == started + 60


def test_claiming_stops_early_enough_for_the_usual_attempt():
    budget = Budget(settings(time_budget=1000), datetime.now().timestamp() - 800, StopRequest())
    assert budget.reason_to_stop() is None
    budget.observe(200)
    assert budget.reason_to_stop() == "time budget"
    assert budget.cut_off_at < budget.publish_by < budget.report_by
