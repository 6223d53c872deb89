import os
import pty
import select
import signal
from contextlib import suppress

import pytest

from db import trends
from pagemill.reports.dashboard.health import assess
from pagemill.reports.dashboard.status_json import full_json
from tasks.snapshot import take_snapshot
from tests.support.mill import Command, failing, wait_for, write_texts
from tests.support.scripted_engine import Hang


@pytest.fixture
def offline(database_url, tmp_path):
    """The command, with no Prefect server."""
    command = Command(tmp_path, PAGEMILL_HOME=tmp_path / "home", PAGEMILL_DATABASE_URL=database_url)
    yield command
    command.close()


@pytest.fixture
def outcome(mill, engine):
    """Of a run that failed one file of three."""
    write_texts(mill.source, "a.txt", "b.txt", "bad[red]\x1b[2J.txt")
    engine.fault = failing("bad")
    return mill.run("correct", server=[engine.url], max_attempts=1, hourly_price=2)


def snapshot_of(mill):
    return mill.workspace.database.run(take_snapshot, mill.job)


def sql(mill, statement):
    mill.workspace.database.run(lambda tx: tx.run(statement))


def test_json_agrees_with_the_runs_own(mill, outcome, offline):
    own, status = outcome.as_json(), offline("status", mill.out, "--json").json
    timing = {"seconds": 0, "started_at": 0, "tokens_per_second": 0}
    assert status["run"].keys() == own["run"].keys()
    assert status["run"] | timing == own.pop("run") | timing
    assert {name: status[name] for name in own} == own
    assert status["health"]["level"] == "needs attention"
    assert [group["count"] for group in status["failures"]] == [1]


def test_text_names_the_failure_and_its_remedy_without_prefect(mill, outcome, offline, tmp_path):
    offline.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    ended = offline("status", mill.out)
    assert "bad[red]\\x1b[2J.txt chunk" in ended.out and "\x1b" not in ended.out
    assert f"pagemill retry {mill.out}" in ended.out
    imported = {line.rpartition("|")[2].strip() for line in ended.err.splitlines()}
    assert "sqlalchemy" in imported and not imported & {"prefect", "boto3", "leather"}
    assert not (tmp_path / "home" / "services" / "prefect" / "address.json").exists()


def test_the_overview_puts_the_worst_job_first(mill, outcome, engine, offline, tmp_path):
    engine.fault = None
    mill.run("correct", server=[engine.url], destination=str(tmp_path / "another"))
    listed = offline("status", "--json").json["jobs"]
    assert [(job["name"], job["health"]["level"]) for job in listed] == [
        ("out", "needs attention"),
        ("another", "healthy"),
    ]
    assert [line.split()[0] for line in offline("status").out.splitlines()[1:3]] == [
        "out",
        "another",
    ]


def test_no_jobs_is_a_status_and_an_unknown_job_is_not(offline):
    assert "no jobs" in offline("status").out
    assert "no job that writes" in offline("status", "elsewhere", "--watch", expect=2).err


def test_figures_add_up_over_runs(mill, outcome, engine):
    write_texts(mill.source, "c.txt")
    second = mill.run("correct", server=[engine.url], max_attempts=1, hourly_price=2)
    record = full_json(snapshot_of(mill), {})
    total = record["all_runs"]
    assert total["attempts"] == {"done": 3, "error": 1}
    assert total["prompt_tokens"] == outcome.stats.prompt_tokens + second.stats.prompt_tokens
    assert total["cost"] == pytest.approx(total["gpu_seconds"] / 1800, rel=0.01)
    assert sum(night["units_done"] for night in record["nights"]) == 3


def test_only_so_many_failures_are_read(mill, engine):
    write_texts(mill.source, "bad1.txt", "bad2.txt", "bad3.txt")
    engine.fault = failing("bad")
    mill.run("correct", server=[engine.url], max_attempts=1)
    [group] = mill.query(trends.first_failures, 2, 1)
    assert (group.count, len(group.examples)) == (2, 1)


def test_a_killed_worker_shows_at_once(mill, engine, offline):
    write_texts(mill.source, "a.txt")
    mill.run("correct", purpose="plan", server=[engine.url])
    engine.fault = failing("a.txt", Hang())
    process = offline.start("worker", mill.out)
    wait_for(lambda: engine.running)
    assert assess(snapshot_of(mill)).state == "running"
    process.kill()
    process.wait()
    health = offline("status", mill.out, "--json").json["health"]
    assert (health["level"], health["state"]) == ("unhealthy", "crashed")


@pytest.mark.parametrize(
    ("state", "silent", "verdict"),
    [
        ("live", 0, ("healthy", "running")),
        ("live", 15, ("unhealthy", "running")),
        ("live", 45, ("unhealthy", "crashed")),
        ("left", 0, ("healthy", "running")),
        ("left", 45, ("unhealthy", "crashed")),
    ],
)
def test_another_machines_run_is_judged_by_its_heartbeat(mill, engine, state, silent, verdict):
    write_texts(mill.source, "a.txt")
    mill.run("correct", server=[engine.url])
    sql(mill, "UPDATE runs SET outcome = NULL, ended_at = NULL")
    heard = f"heartbeat_at = now() - interval '{silent}s'"
    sql(mill, f"UPDATE workers SET machine = 'other', state = '{state}', {heard}")
    health = assess(snapshot_of(mill))
    assert (health.level, health.state) == verdict


def test_watch_redraws_a_terminal_and_ends_on_ctrl_c(mill, outcome, offline):
    ours, theirs = pty.openpty()
    offline.variables |= {"TERM": "xterm", "COLUMNS": "200", "LINES": "60"}
    process, seen = offline.start("status", mill.out, "--watch", stdout=theirs), bytearray()

    def shows(words):
        with suppress(OSError):
            while select.select([ours], [], [], 0)[0]:
                seen.extend(os.read(ours, 65536))
        return words in seen

    wait_for(lambda: shows(b"out: needs attention"))
    offline("dismiss", mill.out)
    wait_for(lambda: shows(b"out: healthy"))
    process.send_signal(signal.SIGINT)
    wait_for(lambda: shows(b"\x1b[?25h"))
    ended = offline.finish(process)
    assert (ended.code, ended.err) == (0, "")
    os.close(ours), os.close(theirs)


@pytest.mark.slow
def test_watch_repeats_plainly_into_a_pipe(mill, outcome, offline):
    process, lines = offline.start("status", mill.out, "--watch"), []
    while sum(line.startswith("out: ") for line in lines) < 2:
        lines.append(process.stdout.readline())
        assert lines[-1]
    process.terminate()
    assert offline.finish(process).code == 0 and "\x1b" not in "".join(lines)
