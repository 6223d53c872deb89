"""What an operator sees in Prefect's UI. Its server has two, and a link may lead to either."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from pagemill.reports.dashboard.page import Links, job_page, overview_page, summary_line
from pagemill.reports.dashboard.snapshot import History
from pagemill.runs.outcome import FailureGroup
from tests.support import deployments
from tests.support.browser import chromium, prefect_tab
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


@pytest.fixture
def tab(prefect_server):
    with chromium() as browser:
        yield prefect_tab(browser, prefect_server)


def in_ui(url, ui):
    return re.sub(r"(:\d+)/", rf"\1{ui}/", url, count=1)


def test_a_run_shows_its_charts_failures_and_task_runs(tab, pagemill, job, engine):
    write_texts(job.source, "a.txt", "b.txt", "bad.txt")
    engine.fault = failing("bad")
    links = pagemill("run", job.write(max_attempts=1), "--json", expect=3).json["links"]
    assert links["dashboard"] in pagemill("status", job.out).out
    for ui in UIS:
        tab.goto(in_ui(links["dashboard"], ui))
        expect(tab.get_by_role("heading", name=f"{job.name}: needs attention")).to_be_visible(
            **PATIENTLY
        )
        charts = tab.get_by_role("img", name=re.compile("by night.*by method.*by outcome"))
        assert charts.evaluate(COLOURED_PIXELS) > 5000
        expect(tab.get_by_text("bad.txt chunk")).to_be_visible()
        expect(tab.get_by_text(f"pagemill retry {job.out}", exact=True)).to_be_visible()

    tab.goto(in_ui(tab.locator("a[href*='/runs/flow-run/']").first.get_attribute("href"), "/v2"))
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
    page = job_page(hostile, Links(review=HOSTILE)) + "\n" + overview_page([hostile, plain], {})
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
        assert "window.ran=1" in overview.locator("td").last.inner_text()
        assert tab.locator("li code", has_text="a|b").count() == 2


@pytest.mark.slow
def test_a_backfill_starts_from_its_form(tab, pagemill, api, job, engine, up):
    write_texts(job.source, "a.txt", "b.txt")
    pagemill("deploy", job.file)
    dashboard = pagemill("run", job.file, "--json").json["links"]["dashboard"]
    asked(engine)
    up()

    tab.goto(dashboard)
    tab.goto(tab.get_by_role("link", name="backfill", exact=True).get_attribute("href"))
    include = tab.locator(".p-label", has_text="Include (Optional)").last
    include.get_by_role("button", name="Add item").click()
    include.get_by_role("textbox").fill("b.*")
    with tab.expect_response("**/create_flow_run") as created:
        tab.get_by_role("button", name="Submit").click()

    assert api.ending(created.value.json()["id"])["name"] == "Done"
    assert asked(engine, "words of") == [text_of("b.txt")]
    tab.goto(dashboard)
    row = tab.get_by_role("row", name=re.compile(r"backfill\s+done"))
    expect(row).to_be_visible(**PATIENTLY)
