import asyncio
import socket
from uuid import uuid4

import pytest
from prefect.settings import temporary_settings

from db import failures
from flows.dashboard import Dashboard, dashboard_url, hook, refresh_dashboards
from flows.pipeline import execute_run
from pagemill.reports.dashboard.address import job_key, known_link, overview_key
from pagemill.settings.choices import FailureChoice
from tasks.report import report_name
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.tracker import Tracker
from tests.support.mill import failing, text_of, write_texts


async def run(mill, engine, *, in_flow=True, control=None, **settings):
    control, tracker = control or RunControl(), Tracker()
    tracker.flow_run = str(uuid4()) if in_flow else None
    settings = {"server": [engine.url], "max_attempts": 1} | settings
    order = RunRequest("run", mill.settings("correct", **settings))
    return await execute_run(mill.workspace, order, control, tracker, [Dashboard(control.links)])


def page_at(api, url):
    return api.get(f"/artifacts/{url.rpartition('/')[2]}").json()["data"]


def overview(api, mill):
    return api.get(f"/artifacts/{overview_key(mill.workspace.ledger_id)}/latest").json()["data"]


def copy_of(mill, outcome):
    return (mill.out / "_pagemill" / "runs" / f"{report_name(outcome)}.md").read_text()


async def test_one_link_from_before_the_first_run_on(mill, engine, prefect_api, tmp_path):
    settings = mill.settings("correct", server=[engine.url])
    url = await dashboard_url(mill.workspace.database, settings)
    assert "Nothing has run" in page_at(prefect_api, url)

    write_texts(mill.source, "a.txt", "bad.txt", "c.txt")
    engine.fault = failing("bad")
    first = await run(mill, engine)
    page = page_at(prefect_api, url)
    assert "out: needs attention" in page and f"pagemill retry {mill.out}" in page
    assert f"pagemill review {mill.out}" in page and text_of("bad.txt") not in page
    assert "What failed" in copy_of(mill, first)

    (mill.out / "_pagemill" / "review.html").touch()
    second = await run(mill, engine, name="renamed")
    page = page_at(prefect_api, url)
    assert "renamed: " in page and f"{mill.out}/_pagemill/review.html" in page
    assert first.links["dashboard"] == second.links["dashboard"] == url
    assert url in overview(prefect_api, mill)
    assert known_link(tmp_path / "home", job_key(mill.workspace.ledger_id, str(mill.out))) == url


async def test_racing_creators_agree(mill, prefect_api):
    asked = (dashboard_url(mill.workspace.database, mill.settings("ocr")) for _ in range(4))
    urls = await asyncio.gather(*asked)
    assert set(urls) == {await dashboard_url(mill.workspace.database, mill.settings("ocr"))}


@pytest.mark.timeout(180)
async def test_it_follows_a_run_and_outlives_its_deletion(mill, engine, prefect_api, monkeypatch):
    monkeypatch.setattr(hook, "FIRST_PAUSE", 0.05)
    write_texts(mill.source, "a.txt")
    engine.delay, control = 600, RunControl()
    running = asyncio.create_task(run(mill, engine, control=control, max_attempts=5))

    async def shows_the_run():
        while "(running)" not in str(prefect_api.get(path()).json().get("data")):
            await asyncio.sleep(0.1)

    def path():
        return f"/artifacts/{job_key(mill.workspace.ledger_id, str(mill.out))}/latest"

    await shows_the_run()
    deleted = control.links["dashboard"]
    prefect_api.delete(f"/artifacts/{deleted.rpartition('/')[2]}").raise_for_status()
    await shows_the_run()
    engine.delay = 0
    engine.die(back_after=0)
    outcome = await running
    assert "(done)" in page_at(prefect_api, outcome.links["dashboard"])


async def test_a_refresh_shows_what_no_run_did(mill, engine, prefect_api):
    write_texts(mill.source, "a.txt", "bad.txt")
    engine.fault = failing("bad")
    url = (await run(mill, engine)).links["dashboard"]
    database = mill.workspace.database

    mill.query(failures.dismiss, FailureChoice())
    await refresh_dashboards(database)
    assert "out: healthy" in page_at(prefect_api, url)

    database.run(lambda tx: tx.run("UPDATE runs SET outcome = NULL"))
    database.run(lambda tx: tx.run("UPDATE workers SET state = 'lost'"))
    await refresh_dashboards(database)
    assert "unhealthy (crashed)" in page_at(prefect_api, url)
    assert "unhealthy: crashed" in overview(prefect_api, mill)


async def test_a_run_without_prefect_leaves_its_copy(mill, engine):
    write_texts(mill.source, "a.txt")
    outcome = await run(mill, engine, in_flow=False)
    assert "out: healthy (done)" in copy_of(mill, outcome) and not outcome.links


@pytest.mark.parametrize("trouble", ["down", "silent", "refusing"])
async def test_prefects_trouble_is_not_the_runs(mill, engine, prefect_api, monkeypatch, trouble):
    monkeypatch.setattr(hook, "LAST_CALL_SECONDS", 1)
    write_texts(mill.source, "a.txt")
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if trouble == "silent":
            server.listen()
        elsewhere = {"PREFECT_API_URL": f"http://127.0.0.1:{server.getsockname()[1]}/api"}
        wrong_password = {"PREFECT_API_AUTH_STRING": "pagemill:wrong"}
        with temporary_settings(wrong_password if trouble == "refusing" else elsewhere):
            outcome = await run(mill, engine)
    assert outcome.exit_code == 0 and not outcome.links
    assert "out: healthy (done)" in copy_of(mill, outcome)


async def test_a_bug_in_the_dashboard_is_a_warning(mill, engine, monkeypatch, caplog):
    monkeypatch.setattr(hook, "job_page", lambda *_: 1 / 0)
    write_texts(mill.source, "a.txt")
    assert (await run(mill, engine, in_flow=False)).exit_code == 0
    (warning,) = (record for record in caplog.records if "dashboard" in record.message)
    assert (warning.levelname, warning.exc_info[0]) == ("WARNING", ZeroDivisionError)
