import asyncio
import os
import re
import subprocess
import sys
import time
from datetime import datetime

import pytest

from flows.dashboard.schedules import due_times
from flows.deploy.cron import cron_schedule, machine_zone
from flows.deploy.job_file import read_job_files
from pagemill.core.errors import SettingsError
from tests.support import deployments
from tests.support.deployments import Api, Job, pause
from tests.support.mill import Command, failing, files_in, text_of, wait_for, write_texts

api, job, up, relay = deployments.api, deployments.job, deployments.up, deployments.relay


def next_run(schedule):
    return asyncio.run(due_times(schedule.model_dump(mode="json")))[0]


def test_one_machine_deploys_and_runs_a_job_with_nothing_set_up(tmp_path, job, engine):
    for decoy in ("flows/__init__.py", "db/__init__.py", "tasks.py"):
        (tmp_path / decoy).parent.mkdir(exist_ok=True)
        (tmp_path / decoy).write_text("raise SystemExit('the folder was imported')")
    engine.api_key = "a-key-that-stays-secret"
    pagemill = Command(tmp_path, PAGEMILL_HOME="home", PAGEMILL_API_KEY=engine.api_key)
    write_texts(job.source, "a.txt")
    job.write(schedule="0 2 29 2 *", timezone="Europe/Helsinki", time_budget="6h")
    try:
        shown = pagemill("up", "--json").json
        api = Api(shown["prefect_api_url"], shown["prefect_auth"])
        said = pagemill("deploy", "job/job.toml", "--json").json
        assert (said["runner"], said["warnings"]) == (True, [])
        deployment = api.deployment(job.name)
        schedule = deployment["schedules"][0]["schedule"]
        assert (schedule["cron"], schedule["timezone"]) == ("0 2 29 2 *", "Europe/Helsinki")
        assert deployment["parameters"]["job"]["time_budget"] == 6 * 3600
        assert said["deployed"][0]["dashboard"] in deployment["description"]

        flow_run = api.start(job.name)
        assert api.ending(flow_run)["name"] == "Done"
        assert (job.out / "a.txt").read_text() == text_of("a.txt")
        in_prefect = [api.runs_of(job.name), api.logs(flow_run), deployment]
    finally:
        stopped = pagemill("down", "--json").json
    assert stopped == {"stopped": ["runner", "postgres", "prefect"], "in_use": []}
    written = [path.read_bytes() for path in (tmp_path / "home/services/runner").glob("*.*")]
    assert engine.api_key not in str([in_prefect, written])
    assert "words of" not in str(in_prefect)


@pytest.mark.parametrize("line", ["every night", "61 2 * * *", "0 2 * *", "0 0 31 2 *", ""])
def test_a_bad_cron_line_is_refused(job, line):
    with pytest.raises(SettingsError, match=r"job\.toml: schedule .* is not a cron line"):
        read_job_files([job.write(schedule=line)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "a/b"}, 'name = "a_b"'),
        ({"notify": "https://hooks.example/Secret"}, "TYPE/NAME"),
        ({"secrets": {"HF_TOKEN": "hf_Secret"}}, "never the secret itself"),
        ({"secrets": {"workers": "2"}}, "move it above"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_secret(job, settings, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        read_job_files([job.write(**settings)])
    assert not any(text in str(refusal.value) for text in ("hf_Secret", "example/Secret"))


def test_two_files_may_share_neither_name_nor_destination(tmp_path, job, engine):
    other = Job(tmp_path / "other", server=engine.url, name=job.name)
    with pytest.raises(SettingsError, match="both named"):
        read_job_files([job.file, other.file])
    with pytest.raises(SettingsError, match="both write to"):
        read_job_files([job.file, other.write(name="other", destination="../job/out/")])
    assert len(read_job_files([job.file, job.file])) == 1


@pytest.mark.parametrize(
    ("line", "fires"),
    [
        ("@daily", "00:00"),
        ("5 2 * * * 0", "02:05"),
        ("0 2 31 1 *", "02:00"),
        ("0 2 * * fri-mon", "02:00"),
    ],
)
def test_every_line_that_prefect_runs_is_accepted(line, fires):
    moment = next_run(cron_schedule(line, "UTC"))
    assert f"{moment:%H:%M}" == fires


def test_a_schedule_without_a_time_zone_keeps_this_machines(monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "Asia/Kolkata")
            time.tzset()
            assert machine_zone() == "Asia/Kolkata"
            moment = next_run(cron_schedule("0 2 * * *", None))
            assert f"{datetime.fromtimestamp(moment.timestamp()):%H:%M}" == "02:00"
            patch.setenv("TZ", "XYZ-3:17")
            time.tzset()
            with pytest.raises(SettingsError, match="timezone ="):
                machine_zone()
    finally:
        time.tzset()


@pytest.mark.slow
def test_deploying_again_changes_only_what_the_file_changed(tmp_path, pagemill, api, job, engine):
    def deploy(**changes):
        return pagemill("deploy", job.write(**changes), "--json").json["deployed"][0]

    said = pagemill("deploy", job.write(schedule="0 2 * * *", workers=2))
    assert "created" in said.out
    assert "pagemill up" in said.err
    assert "needs a work_pool" in said.err
    first = api.deployment(job.name)
    assert deploy()["change"] == "unchanged"
    assert deploy(schedule=None)["change"] == "updated"
    assert (api.deployment(job.name)["id"], api.deployment(job.name)["schedules"]) == (
        first["id"],
        [],
    )

    other = Job(tmp_path / "other", server=engine.url, destination=str(job.out))
    assert f"--remove {job.name}" in pagemill("deploy", other.file, expect=2).err
    other.write(name=job.name, destination="out")
    assert "has the name of" in pagemill("deploy", other.file, expect=2).err

    renamed = f"{job.name} née"
    assert deploy(name=renamed)["change"] == "created"
    assert not api.deployments(job.name) + api.deployments(f"{job.name} (retry)")
    assert pagemill("deploy", "--remove", job.file, "--json").json["removed"] == [renamed]
    assert not api.deployments(renamed) + api.deployments(f"{renamed} (backfill)")
    assert "was not deployed" in pagemill("deploy", "--remove", renamed).out


@pytest.mark.slow
def test_what_prefect_lacks_is_named_before_anything_is_deployed(pagemill, api, job, relay):
    secret = api.save_block("secret", value="x")
    for setting, value, message in [
        ("work_pool", "nowhere", "no work pool named nowhere"),
        ("notify", "slack-webhook/nobody", "no block slack-webhook/nobody"),
        ("notify", f"secret/{secret}", "cannot notify"),
        ("secrets", {"HF_TOKEN": "nothing"}, "no Secret block"),
    ]:
        assert message in pagemill("deploy", job.write(**{setting: value}), expect=2).err
        job.write(**{setting: None})
    pagemill.variables["PREFECT_API_AUTH_STRING"] = "pagemill:wrong"
    assert "401" in pagemill("deploy", job.file, expect=2).err
    relay.cut()
    assert "does not answer" in pagemill("deploy", job.file, expect=1).err
    assert "does not answer" in pagemill("up", expect=1).err
    assert not api.deployments(job.name)


@pytest.mark.slow
def test_the_forms_edit_retry_dismiss_and_backfill(pagemill, api, job, engine, up):
    def run(deployment, **parameters):
        return api.ending(api.start(f"{job.name}{deployment}", **parameters))

    write_texts(job.source, "a.txt", "b.txt", "c.txt")
    engine.fault, engine.api_key = failing("b.txt"), "from-a-block"
    secrets = {"PAGEMILL_API_KEY": api.save_block("secret", value=engine.api_key)}
    pagemill("deploy", job.write(max_attempts=1, hourly_price=2.0, secrets=secrets))
    up()
    settings = api.deployment(job.name)["parameters"]["job"]
    assert "relative path" in run("", job=settings | {"source": "in"})["message"]
    edited = settings | {"exclude": ["c.*"], "time_budget": "1h"}
    assert run("", job=edited)["name"] == "DoneWithFailures"
    assert "c.txt" not in files_in(job.out)

    assert run(" (dismiss)")["message"] == "Dismissed 1 failure."
    engine.fault = None
    assert run(" (retry)", choose={"key": ["b.*"]})["name"] == "Done"

    engine.reset_stats()
    assert "Choose what to backfill" in run(" (backfill)")["message"]
    estimate = run(" (backfill)", dry_run=True, choose={"include": ["a.*"]})
    assert re.search(r"Documents: 1. Chunks: 1. GPU hours: (about|under) \d", estimate["message"])
    assert engine.count == 0
    another_project = (
        "from prefect.deployments import run_deployment\n"
        f"name, choose = 'pagemill-backfill/{job.name} (backfill)', {{'include': ['a.*']}}\n"
        "print(run_deployment(name, parameters={'choose': choose}).state.name)"
    )
    command = [sys.executable, "-c", another_project]
    assert subprocess.check_output(command, env=os.environ | pagemill.variables) == b"Done\n"
    assert engine.count == 1
    wait_for(lambda: api.deployment(job.name)["status"] == "READY" or pause())
