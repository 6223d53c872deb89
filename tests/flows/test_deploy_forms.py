"""The job's run form in Prefect's UI, filled in with Chromium."""

import pytest

from tests.support import deployments
from tests.support.browser import add_to_list, chromium, prefect_tab
from tests.support.mill import files_in, write_texts

api, job, up = deployments.api, deployments.job, deployments.up


@pytest.mark.slow
def test_the_jobs_settings_can_be_edited_in_its_form(pagemill, prefect_server, api, job, up):
    write_texts(job.source, "a.txt", "b.txt")
    said = pagemill("deploy", job.write(time_budget="6h"), "--json").json
    up()
    with chromium() as browser:
        tab = prefect_tab(browser, prefect_server)
        tab.goto(f"{said['deployed'][0]['url']}/run")
        add_to_list(tab, "Exclude", "b.*")
        with tab.expect_response("**/create_flow_run"):
            tab.get_by_role("button", name="Submit").click()
    (started,) = api.runs_of(job.name)
    assert api.ending(started["id"])["name"] == "Done"
    assert started["parameters"]["job"]["time_budget"] == 6 * 3600
    assert sorted(files_in(job.out)) == ["a.txt", "a.txt.json"]
