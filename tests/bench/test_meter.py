import subprocess
import sys

import pytest

from bench.harness.figure import Invalid
from bench.harness.meter import Meter, Usage
from bench.harness.slope import Slope

PRELUDE = """
import os, time
def burn(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until: pass
"""


def python(code, *arguments):
    return [sys.executable, "-S", "-c", PRELUDE + code, *arguments]


def usage_of(command, **options):
    with Meter(**options) as meter:
        meter.start(command).finish(0)
    return meter.usage


def test_children_too_brief_to_be_sampled_are_counted():
    code = "for _ in range(20):\n if not os.fork(): burn(0.02); os._exit(0)\n os.wait()"
    roles = usage_of(python(code)).cpu_by_role
    assert roles["children"] >= 0.37
    assert roles["command"] < roles["children"]


def test_a_daemon_that_outlives_its_command_is_counted_under_its_role():
    code = "if not os.fork(): os.setsid(); time.sleep(2); burn(0.3)"
    assert usage_of(python(code, "home/services/postgres")).cpu_by_role["Postgres"] >= 0.27


def test_a_server_that_its_supervisor_does_not_wait_for_keeps_its_role():
    server = python("burn(0.3); time.sleep(2)")
    code = f"if not os.fork(): os.spawnv(os.P_NOWAIT, {server[0]!r}, {server!r}); time.sleep(2)"
    assert usage_of(python(code, "home/services/prefect")).cpu_by_role["Prefect"] >= 0.27


def test_a_process_from_before_the_meter_is_left_out_and_left_alone():
    with subprocess.Popen(python("burn(0.5)")) as engine:
        usage = usage_of(python("time.sleep(0.5)"))
    assert engine.returncode == 0
    assert usage.cpu < 0.4


def test_memory_is_the_sum_over_the_tree():
    code = "child = os.fork(); data = b'x' * 50_000_000; time.sleep(2); child and os.wait()"
    usage = usage_of(python(code), memory=True)
    assert 100e6 < usage.pss <= usage.rss < 200e6


def test_a_failed_command_gives_no_figure():
    with pytest.raises(Invalid, match="no luck"):
        usage_of(python("raise SystemExit('no luck')"))


def test_start_up_is_told_from_the_cost_of_each_unit():
    small, large = Usage(seconds=6), Usage(seconds=8)
    small.cpu_by_role["command"], large.cpu_by_role["command"] = 5.5, 10.5
    slope = Slope(10, small, 110, large)
    assert (slope.cpu, slope.rate) == pytest.approx((0.05, 50))
    assert "start-up 5.0 s" in slope.cpu_figure("pages").note
