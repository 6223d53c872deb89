"""What an operator sees in Prefect's UI. Links lead to the current one, but old ones do not."""

import asyncio
import contextvars
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from flows.api import prefect_client
from flows.dashboard import refresh_dashboards
from flows.deploy.job_file import read_job_files
from flows.deploy.registry import Registry
from flows.launch import run_untracked
from pagemill.core.import_path import python_module
from pagemill.reports.dashboard.page import Links, job_page, overview_page, summary_line
from pagemill.reports.dashboard.snapshot import History
from pagemill.runs.outcome import FailureGroup
from pagemill.settings.loading import read_job_file
from tasks.runtime.request import RunControl, RunRequest
from tests.support import deployments
from tests.support.browser import add_to_list, chromium, prefect_tab
from tests.support.mill import asked, failing, text_of, write_texts
from tests.support.snapshots import HOSTILE, counted, run, snapshot, worker

api, job, up = deployments.api, deployments.job, deployments.up

UIS = ("", "/v2")
PATIENTLY = {"timeout": 90_000}
COLOURED_PIXELS = """image => image.decode().then(() => {
    const size = [image.naturalWidth, image.naturalHeight];
    const canvas = new OffscreenCanvas(...size).getContext("2d");
    canvas.drawImage(image, 0, 0);
    const {data} = canvas.getImageData(0, 0, ...size);
    return data.filter((red, at) => at % 4 == 0 && data[at + 2] > red + 100).length;
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser, prefect_server):
    user, password = prefect_server.auth.split(":")
    login = {"username": user, "password": password}
    with prefect_tab(browser, prefect_server, http_credentials=login) as tab:
        yield tab


@pytest.fixture
def deploy(workspace, prefect_api):
    """Deploy a job file from this process, which is quicker than the command."""

    async def deploy(file):
        async with prefect_client() as client:
            (deployed,) = await Registry(client, workspace).deploy(read_job_files([file]))
        await refresh_dashboards(workspace.database)
        return deployed

    return lambda file: in_thread(asyncio.run, deploy(file))


def in_thread(function, *args):
    """Playwright holds this thread's event loop."""
    with ThreadPoolExecutor(1) as threads:
        return threads.submit(contextvars.copy_context().run, function, *args).result()


def run_as_the_runner_does(tab, pagemill, flow_run):
    command = python_module("flows.runner.child", flow_run)
    with subprocess.Popen(command, env=os.environ | pagemill.variables) as process:
        while process.poll() is None:
            tab.wait_for_timeout(200)  # The tab's requests go out only during Playwright's calls.
    assert process.returncode == 0


def shows(locator):
    expect(locator.first).to_be_visible(**PATIENTLY)


def page_of(flow_run, deployed):
    return re.sub("/artifacts/.*", f"/runs/flow-run/{flow_run}", deployed.dashboard)


def in_ui(url, ui):
    return re.sub(r"(:\d+)/(v2/)?", rf"\1{ui}/", url, count=1)


@pytest.mark.slow
def test_a_job_shows_before_its_first_run_and_when_it_is_paused(tab, deploy, job, workspace, api):
    job.write(schedule="0 2 29 2 *", timezone="Europe/Helsinki")
    deployed = deploy(job.file)
    tab.goto(deployed.dashboard)
    shows(tab.get_by_role("heading", name=f"{job.name}: healthy (not started)"))
    shows(tab.get_by_role("row", name=re.compile(r"Next run \d+-02-29 02:00 EET")))

    tab.get_by_role("link", name="its deployment").click()
    with tab.expect_response("**/schedules/*"):
        tab.get_by_role("switch", name=re.compile("02:00")).first.click()
    overview = in_thread(asyncio.run, refresh_dashboards(workspace.database))
    tab.goto(overview)
    shows(tab.get_by_role("row", name=re.compile(f"{job.name}.*paused in Prefect")))

    again = deploy(job.write(schedule="0 3 * * *"))
    assert (again.change, again.paused, again.next_run) == ("updated", True, None)
    assert [entry["active"] for entry in api.deployment(job.name)["schedules"]] == [False]
    tab.get_by_role("link", name=job.name).click()
    shows(tab.get_by_role("row", name="Next run paused in Prefect"))
    shows(tab.get_by_text("0 3 * * * (Europe/Helsinki)"))
    assert "/v2/" in tab.url


@pytest.mark.slow
def test_a_failed_start_leads_from_its_run_to_the_dashboard(tab, deploy, job, api, pagemill):
    deployed = deploy(job.write(source="unmounted", timezone="Asia/Kolkata"))
    run_as_the_runner_does(tab, pagemill, flow_run := api.start(job.name))
    assert api.state(flow_run)["name"] == "Failed"

    tab.goto(page_of(flow_run, deployed))
    shows(tab.get_by_text(re.compile(rf"{job.name} [-\d]+ [:\d]+ IST")))
    with tab.expect_popup() as opened:
        tab.get_by_role("link", name=deployed.dashboard).click()
    dashboard = opened.value
    shows(dashboard.get_by_role("heading", name=f"{job.name}: unhealthy (failed)"))
    shows(dashboard.get_by_text(re.compile("Its error:.*unmounted")))
    shows(dashboard.get_by_role("row", name=re.compile(r"IST run failed")))


@pytest.mark.slow
def test_a_dry_run_shows_its_gpu_hours_and_cost(tab, deploy, job, api, pagemill, workspace, engine):
    write_texts(job.source, "a.txt", "b.txt")
    deployed = deploy(job.write(hourly_price=3))
    in_thread(run_untracked, workspace, RunRequest("run", read_job_file(job.file)), RunControl())
    # So that each of the two chunks took an hour and a half.
    hours = "UPDATE workers SET figures = figures::jsonb || '{\"gpu_seconds\": 10800}'"
    workspace.database.run(lambda tx: tx.run(hours))
    asked(engine)

    tab.goto(deployed.dashboard)
    tab.get_by_role("link", name="backfill", exact=True).click()
    tab.get_by_label(re.compile("dry.run", re.IGNORECASE)).click()
    add_to_list(tab, "Include", "b.*")
    with tab.expect_response("**/create_flow_run") as created:
        tab.get_by_role("button", name="Submit").click()
    flow_run = created.value.json()["id"]
    tab.goto(page_of(flow_run, deployed))
    shows(tab.get_by_role("tab", name="Logs"))
    run_as_the_runner_does(tab, pagemill, flow_run)

    # With no reload.
    estimate = "Chunks: 1. GPU hours: about 1.50. Cost: about 4.50. Chosen: include b.*."
    shows(tab.get_by_text(f"{job.name} (backfill, dry run)"))
    tab.get_by_role("tab", name="Details").click()
    shows(tab.get_by_text(estimate))
    assert not asked(engine)


@pytest.mark.slow
def test_the_front_page_leads_to_a_jobs_review(tab, pagemill, prefect_home, job):
    pagemill.variables["PAGEMILL_HOME"] = str(prefect_home)
    write_texts(job.source, "a.txt")
    pagemill("run", job.file)
    pagemill("review", job.out)
    pagemill("deploy", job.file)  # It refreshes the pages, as the runner would.
    tab.goto(pagemill.variables["PREFECT_UI_URL"])
    for link in ("pagemill jobs", job.name, "open the review"):
        tab.get_by_role("link", name=link, exact=True).click()
    shows(tab.get_by_text(text_of("a.txt")))
    assert tab.evaluate("window.origin") == "null"


def test_a_run_shows_its_charts_failures_and_task_runs(tab, pagemill, job, engine):
    write_texts(job.source, "a.txt", "b.txt", "bad.txt", "bad2.txt", "bad3.txt", "c.txt")
    engine.fault = failing("bad")
    links = pagemill("run", job.write(max_attempts=1), "--json", expect=3).json["links"]
    assert links["dashboard"] in pagemill("status", job.out).out
    assert all("/v2/" in link for link in links.values()) and "run" in links
    for ui in UIS:
        tab.goto(in_ui(links["dashboard"], ui))
        expect(tab.get_by_role("heading", name=f"{job.name}: needs attention")).to_be_visible(
            **PATIENTLY
        )
        charts = tab.get_by_role("img", name=re.compile("by night.*by method.*by outcome"))
        assert charts.evaluate(COLOURED_PIXELS) > 5000
        expect(tab.get_by_text("bad.txt chunk")).to_be_visible()
        expect(tab.get_by_text(f"pagemill retry {job.out}", exact=True)).to_be_visible()

    shows(tab.get_by_text("and 1 more"))
    tab.get_by_role("link", name="See and search all failures").click()
    expect(tab.get_by_role("row", name="bad")).to_have_count(3, **PATIENTLY)
    tab.get_by_placeholder("Search").fill("bad3")
    expect(tab.get_by_role("row", name="bad")).to_have_text([re.compile("bad3.txt chunk")])
    tab.get_by_role("link", name="Back to its dashboard").click()

    tab.locator("a[href*='/v2/runs/flow-run/']").first.click()
    tab.get_by_role("tab", name="Task Runs").click()
    for step in ("discover", "plan", "publish", "report"):
        expect(tab.get_by_role("link", name=step, exact=True)).to_be_visible(**PATIENTLY)


@pytest.mark.slow
def test_hostile_names_stay_text(tab, api, prefect_server):
    failure = {"key": HOSTILE, "part": None, "kind": "document", "number": 0, "index": 0}
    group = FailureGroup(HOSTILE, 1, 0, [failure | {"id": None, "message": HOSTILE}])
    hostile = snapshot(
        run("failed", worker(host=HOSTILE), message=HOSTILE),
        counts=counted(1, pending=1, failed=1),
        history=History(failures=[group]),
        name=HOSTILE[:100],
        source=HOSTILE,
        destination=HOSTILE,
    )
    plain = replace(hostile, settings=hostile.settings.model_copy(update={"name": "*a* www.a.b"}))
    every = [hostile, hostile, plain]  # Jobs that share a name show their destinations.
    page = job_page(hostile, Links(review=HOSTILE)) + "\n" + overview_page(every, {})
    made = api.post("/artifacts/", type="markdown", data=page, description=summary_line(hostile))
    for ui in UIS:
        tab.goto(f"{prefect_server.ui_url}{ui}/artifacts/artifact/{made['id']}")
        tab.get_by_role("heading", name="All jobs").wait_for()
        assert tab.evaluate("window.ran") is None
        made_of_data = "[href*=':9/'], [src*=':9/'], [href*=invalid], [href*='a.b'], [src=x], em"
        assert tab.locator(made_of_data).count() == 0
        assert tab.get_by_role("heading", name="heading", exact=True).count() == 0
        overview = tab.locator("table").last
        assert overview.locator("td").count() == 12
        assert "window.ran=1" in overview.locator("td").first.inner_text()
        assert tab.locator("li code", has_text="a|b").count() == 2


@pytest.mark.slow
def test_a_backfill_starts_from_its_form(tab, pagemill, api, job, engine, up):
    write_texts(job.source, "a.txt", "b.txt")
    pagemill("deploy", job.file)
    dashboard = pagemill("run", job.file, "--json").json["links"]["dashboard"]
    asked(engine)
    up()

    tab.goto(dashboard)
    tab.get_by_role("link", name="backfill", exact=True).click()
    add_to_list(tab, "Include", "b.*")
    with tab.expect_response("**/create_flow_run") as created:
        tab.get_by_role("button", name="Submit").click()

    assert api.ending(created.value.json()["id"])["name"] == "Done"
    assert asked(engine, "words of") == [text_of("b.txt")]
    tab.goto(dashboard)
    row = tab.get_by_role("row", name=re.compile(r"backfill\s+done"))
    expect(row).to_be_visible(**PATIENTLY)
