import math
from datetime import UTC, datetime

import pytest

from pagemill.runs.deadlines import Deadlines, end_time, next_occurrence
from pagemill.runs.stopping import StopReason, StopRequest
from pagemill.settings import JobSettings
from tasks.runtime.request import RunControl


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
    deadlines = RunControl(datetime.now().timestamp() - 800).deadlines(settings(time_budget=1000))
    assert deadlines.reason_to_stop() is None
    deadlines.note_attempt(200)
    assert deadlines.reason_to_stop() == "time budget"
    assert deadlines.cut_off_at < deadlines.publish_by < deadlines.report_by


def test_a_stop_request_brings_every_deadline_forward_and_keeps_their_order():
    deadlines = Deadlines(stop := StopRequest())
    assert (deadlines.exit_by, deadlines.reason_to_stop()) == (math.inf, None)
    stop.make(StopReason.CANCELLATION)
    stop.make(StopReason.SIGNAL)
    steps = (deadlines.cut_off_at, deadlines.publish_by, deadlines.report_by, deadlines.exit_by)
    assert [round(step - stop.at) for step in steps] == [15, 18, 21, 24]
    assert deadlines.reason_to_stop() == "cancellation"
