"""`status --prometheus` and the example alert rules, checked by Prometheus's own promtool."""

import re
import subprocess
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pagemill.reports.dashboard.metrics import metrics_text
from pagemill.reports.dashboard.snapshot import History
from pagemill.runs.outcome import FailureGroup
from tests.support.mill import Command, failing, write_texts
from tests.support.snapshots import HOSTILE, NIGHTLY, counted, run, snapshot, worker

RULE_TESTS = Path(__file__).with_name("alerts_test.yaml")


def samples(text, name):
    """One job's values, by the metric's name and its other label."""
    found = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return {
        " ".join(
            [s.name.removeprefix("pagemill_")]
            + [value for label, value in s.labels.items() if label not in ("name", "destination")]
        ): s.value
        for s in found
        if s.labels["name"] == name
    }


@pytest.fixture
def lint(program):
    def check(text):
        command = [program("promtool"), "check", "metrics"]
        done = subprocess.run(command, input=text.encode(), capture_output=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, b"")

    return check


@pytest.fixture
def busy_job():
    """A job that has every metric."""
    return snapshot(
        run("running", worker(), worker("silent"), seconds=120, pages_done=40),
        counts=counted(600, pending=600, failed=1),
        history=History(failures=[FailureGroup("loop", 1, 0, [])]),
        name="busy",
        destination=HOSTILE + '"',
        **NIGHTLY,
    )


def test_the_command_prints_one_job_or_all(mill, engine, database_url, tmp_path, lint):
    write_texts(mill.source, "a.txt", "b.txt", "bad.txt")
    mill.run("correct", purpose="plan", server=[engine.url], destination=str(tmp_path / "tüö"))
    engine.fault, began = failing("bad"), time.time()
    outcome = mill.run("correct", server=[engine.url], max_attempts=1)
    pagemill = Command(tmp_path, PAGEMILL_HOME="home", PAGEMILL_DATABASE_URL=database_url)
    every, one = (pagemill("status", *job, "--prometheus").out for job in ([], [mill.out]))

    done, planned = samples(every, "out"), samples(every, "tüö")
    assert samples(one, "out").keys() == done.keys() and not samples(one, "tüö")
    assert (done["health needs_attention"], done["health healthy"], done["running"]) == (1, 0, 0)
    assert (done["chunks done"], done["chunks failed"], done["attempts_total error"]) == (2, 1, 1)
    assert done[f"failures {outcome.failures[0].cause}"] == 1
    assert done["tokens_total prompt"] == outcome.stats.prompt_tokens > 0
    assert began < done["last_success_timestamp_seconds"] < done["status_timestamp_seconds"]
    assert (planned["backlog_units"], planned["last_success_timestamp_seconds"]) == (3, 0)
    lint(every)


def test_a_running_job_has_its_rate_and_any_name_stays_a_label(busy_job, lint):
    text = metrics_text([busy_job, snapshot(name="other")])
    values = samples(text, "busy")
    assert (values["units_per_second"], values["backlog_seconds"]) == pytest.approx((1 / 3, 1800))
    assert (values["workers live"], values["workers silent"]) == (1, 1)
    first = next(text_string_to_metric_families(text)).samples[0]
    assert first.labels["destination"] == busy_job.settings.destination
    lint(text)


def test_the_rules_and_the_docs_name_the_metrics_that_there_are(infra, busy_job):
    def names(text):
        return set(re.findall(r"\bpagemill_[a-z_]+", text))

    printed = names(metrics_text([busy_job]))
    assert names((infra / "prometheus/alerts.yaml").read_text()) <= printed
    assert names((infra.parent / "docs/monitoring.md").read_text()) == printed


def test_each_rule_is_valid_and_fires_when_it_should(program, succeed, infra):
    rules = infra / "prometheus/alerts.yaml"
    succeed(program("promtool"), "check", "rules", "--lint-fatal", rules)
    succeed(program("promtool"), "test", "rules", RULE_TESTS)
    tested = re.findall(r"alertname: (\w+)\n +exp_alerts", RULE_TESTS.read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", rules.read_text()))
