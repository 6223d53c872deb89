"""What is read from Prefect and written to it beside a job's page."""

import asyncio
import json
import re
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx
import pytest
from prefect.client.orchestration import PrefectClient
from prefect.exceptions import ObjectLimitReached
from prefect.settings import temporary_settings

from db import deployments, failures, jobs
from flows.api import prefect_client
from flows.dashboard import dashboard_url, refresh_dashboards, schedules
from flows.deploy.job_file import read_job_files
from flows.deploy.registry import Registry
from pagemill.core.errors import SettingsError
from pagemill.reports.dashboard import failure_table
from pagemill.reports.dashboard.address import known_review, note_review
from pagemill.reports.dashboard.health import assess
from pagemill.reports.dashboard.snapshot import Deployment
from pagemill.services import pages
from pagemill.settings.choices import FailureChoice
from tasks.snapshot import take_snapshot
from tests.support import deployments as support
from tests.support.mill import failing, write_texts

api, job = support.api, support.job


def test_a_missed_time_stays_until_a_run_or_a_pause(mill, engine):
    settings, now = mill.settings("correct", server=[engine.url]), datetime.now(UTC)

    def level(*hours, paused=False):
        due = [now + timedelta(hours=hour) for hour in hours]
        held = [(settings, Deployment("nightly", paused, due))]
        mill.workspace.database.run(deployments.replace, "flow", held)
        return assess(mill.workspace.database.run(take_snapshot, mill.job)).level

    assert [level(-2, 22), level(22, 46), level(22, 46)] == ["unhealthy"] * 3
    assert [level(paused=True), level(22, 46), level(-2, 22)] == ["healthy", "healthy", "unhealthy"]
    with pytest.raises(SettingsError, match="has not run yet"):
        mill.resume("worker")
    write_texts(mill.source, "a.txt")
    mill.run("correct", server=[engine.url])
    assert level(22, 46) == "healthy"
    assert len(mill.workspace.database.run(deployments.find, str(mill.out)).due) == 2


def test_only_its_own_server_can_say_that_a_job_is_gone(mill):
    run = mill.workspace.database.run
    run(deployments.replace, "ours", [(mill.settings("ocr"), Deployment(None, False, []))])
    run(deployments.replace, "another server's", [])
    assert len(run(jobs.every)) == 1
    run(deployments.replace, "ours", [])
    assert not run(jobs.every)


async def test_any_schedule_that_the_ui_can_add_is_read():
    hourly = {"interval": 3600, "anchor_date": "2026-01-01T00:07:00Z", "timezone": "UTC"}
    daily = {"rrule": "DTSTART:20260101T020000\nRRULE:FREQ=DAILY", "timezone": "UTC"}
    entries = [{"schedule": daily, "active": True}, {"schedule": hourly, "active": True}]
    found = await schedules.describe([{"paused": False, "schedules": entries}])
    assert found.due[0] - datetime.now(UTC) < timedelta(hours=1) and not found.is_paused
    assert "every 1 h 00 min" in found.schedule and "FREQ=DAILY" in found.schedule
    assert {moment.hour for moment in await schedules.due_times(daily)} == {2}
    paused = await schedules.describe([{"paused": True, "schedules": entries}])
    assert (paused.is_paused, paused.due) == (True, [])


async def test_every_failure_is_in_one_of_the_tables(mill, engine, prefect_api, monkeypatch):
    def artifact(link, markdown):
        found = re.search(rf"\[{link}\]\(\S+/([-\w]+)\)", markdown)
        return found and prefect_api.get(f"/artifacts/{found[1]}").json()

    async def tables():
        await refresh_dashboards(mill.workspace.database)
        url = await dashboard_url(mill.workspace.database, mill.job.settings)
        page = prefect_api.get(f"/artifacts/{url.rpartition('/')[2]}").json()["data"]
        found = [artifact("See and search all failures", page)]
        while found[-1]:
            found.append(artifact("The next 2", found[-1]["description"]))
        return found[:-1]

    monkeypatch.setattr(failure_table, "ROWS", 2)
    write_texts(mill.source, *(f"bad{n}.txt" for n in range(5)))
    engine.fault = failing("bad")
    await asyncio.to_thread(mill.run, "correct", server=[engine.url], max_attempts=1)
    mill.query(failures.dismiss, FailureChoice(key=["bad0.txt"]))
    first = await tables()
    rows = [row for table in first for row in table["data"]]
    assert [row["Where"].split()[0] for row in rows] == [f"bad{n}.txt" for n in range(5)]
    assert ["dismissed" in row["Cause"] for row in rows] == [True, False, False, False, False]
    assert len(first) == 3 and "words of" not in json.dumps(first)

    engine.fault = failing("bad4")
    await asyncio.to_thread(mill.resume, "retry", FailureChoice())
    assert [len(table["data"]) for table in await tables()] == [2]
    assert prefect_api.get(f"/artifacts/{first[-1]['id']}").status_code == 404


async def test_on_prefect_cloud_a_link_names_the_key(mill, prefect_api, prefect_server):
    with temporary_settings({"PREFECT_CLOUD_API_URL": prefect_server.api_url}):
        url = await dashboard_url(mill.workspace.database, mill.settings("ocr"))
    assert url.startswith(f"{prefect_server.ui_url}/artifacts/key/pagemill-out-")


async def test_a_plans_limit_leaves_no_job_half_deployed(
    workspace, prefect_api, api, job, monkeypatch
):
    create = PrefectClient.create_deployment

    async def limited(client, flow, name, **fields):
        if "retry" in name:
            raise ObjectLimitReached(http_exc=Exception("maximum number of deployments"))
        return await create(client, flow, name, **fields)

    monkeypatch.setattr(PrefectClient, "create_deployment", limited)
    with pytest.raises(SettingsError, match="plan allows no more deployments"):
        async with prefect_client() as client:
            await Registry(client, workspace).deploy(read_job_files([job.file]))
    assert not api.deployments(job.name) + api.deployments(f"{job.name} (backfill)")


def test_a_form_waits_while_prefects_database_is_busy(prefect_api, prefect_home, api):
    flow = api.post("/flows/", name=str(uuid4()))
    deployment = api.post("/deployments/", name="busy", flow_id=flow["id"])
    file = prefect_home / "services/prefect/prefect.db"
    with closing(sqlite3.connect(file, timeout=60, check_same_thread=False)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        (release := threading.Timer(1.5, writer.rollback)).start()
        reply = prefect_api.post(f"/deployments/{deployment['id']}/create_flow_run", json={})
        release.join()
    assert reply.status_code == 201
    assert len(api.runs(deployments={"id": {"any_": [deployment["id"]]}})) == 1


def test_a_review_is_served_only_with_the_password(prefect_server, prefect_home, tmp_path):
    (review := tmp_path / "review.html").write_text("<p>A page</p>")
    url = prefect_server.ui_url + pages.offer_review(prefect_home, str(uuid4()), str(review))
    with httpx.Client(trust_env=False, timeout=60) as http:
        assert [http.get(url, auth=a).status_code for a in (None, ("pagemill", "x"))] == [401, 401]
        http.auth = tuple(prefect_server.auth.split(":"))
        reply = http.get(url)
        assert (
            reply.text == "<p>A page</p>" and "sandbox" in reply.headers["content-security-policy"]
        )
        review.unlink()
        assert http.get(url).status_code == 404


def test_a_buckets_review_is_known_from_when_it_is_written(tmp_path):
    assert known_review(tmp_path, "s3://b/out") is None
    note_review(tmp_path, "s3://b/out")
    assert known_review(tmp_path, "s3://b/out") == "s3://b/out/_pagemill/review.html"
    note_review(tmp_path, "s3://b/out", exists=False)
    assert known_review(tmp_path, "s3://b/out") is None
