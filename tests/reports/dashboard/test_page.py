import base64
import re
from dataclasses import replace
from datetime import timedelta
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pagemill.reports.dashboard import charts, facts, markdown
from pagemill.reports.dashboard.page import Links, job_page
from pagemill.reports.dashboard.series import MOST_COLUMNS, Series, nights, timelines
from pagemill.reports.dashboard.snapshot import History, RunTotal
from pagemill.runs.stats import RunStats
from tests.support.snapshots import HOSTILE, ago, counted, run, snapshot, worker

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
TRICKY = st.text("`|\\[]()<>!*_~#&;:./@ \n\rw1a") | st.text()


@given(TRICKY)
@example(HOSTILE)
def test_any_text_stays_text_in_its_cell(value):
    tokens = PARSER.parse(markdown.table(["a", "b"], [[markdown.text(value), "end"]]))
    _, _, cell, last = (token for token in tokens if token.type == "inline")
    assert {child.type for child in cell.children} <= {"text", "code_inline"}
    assert len(cell.children) <= 1 and last.content == "end"
    if value.isprintable() and "|" not in value and len(value) < markdown.LONGEST:
        assert "".join(child.content for child in cell.children).strip() == value.strip()


@pytest.mark.parametrize("value", ["www.a.invalid", "www.1.2", "http://a", "a@b.invalid", "a.pdf"])
def test_what_could_become_a_link_is_code(value):
    assert markdown.text(value) == f"` {value} `"


@given(TRICKY.filter(lambda value: not {"\r", "\0"} & set(value)))
@example(HOSTILE)
def test_commands_stay_whole(value):
    command = f"pagemill retry '{value}'"
    _, line, _, *block = PARSER.parse(f"Run: {markdown.pasteable(command)}")
    if block:
        assert [token.content for token in block] == [f"{command}\n"]
    else:
        assert [child.content for child in line.children] == ["Run: ", command]


@given(st.lists(st.integers(0, 10**10), min_size=1, max_size=MOST_COLUMNS))
def test_columns_are_to_scale_and_inside_the_picture(values):
    svg = ElementTree.fromstring(charts.draw([Series("", [("Mar 10", v) for v in values])], []))
    heights = [float(e.get("height")) for e in svg.iter() if e.get("fill") == charts.BLUE]
    assert len(heights) == len(values) and max(heights) < charts.HEIGHT
    assert max(heights) > charts.HEIGHT / 3 or not any(values)
    for height, value in zip(heights, values, strict=True):
        assert height == pytest.approx(max(heights) * value / max(*values, 1), abs=0.2)
    assert all(len(e.text) <= 6 for e in svg.iter() if e.text)


def test_bars_say_their_numbers():
    svg = ElementTree.fromstring(charts.draw([], [Series("", [("model", 10**7), ("<b>", 1)])]))
    assert {e.text for e in svg.iter() if e.text} == {"model: 10,000,000", "<b>: 1"}


def test_nights_follow_the_jobs_zone_and_bridge_a_crash():
    totals = [
        RunTotal(ago(days=3), 50, 100),
        RunTotal(ago(days=3) + timedelta(minutes=30), 40, 10),
        RunTotal(ago(days=2), None, 7),
        RunTotal(ago(days=0), None, 1),
    ]
    history = History(runs=totals)
    job = snapshot(counts=counted(pending=30), history=history, timezone="America/Los_Angeles")
    found = [(night.day.day, night.units_done, night.backlog) for night in nights(job)]
    assert found[-5:] == [(5, 0, 0), (6, 110, 40), (7, 7, 40), (8, 0, 40), (9, 1, 30)]


def test_a_long_run_keeps_its_rate_and_shows_its_stall():
    minutes = [(ago(minutes=n), 60) for n in range(600, 100, -1)]
    [series] = timelines(snapshot(run("running", seconds=36_000), minutes=minutes))
    values = [value for _, value in series.points]
    assert len(values) <= MOST_COLUMNS and max(values) == 60 and values[-5:] == [0] * 5


def test_cost_follows_gpu_hours_and_the_price():
    stats = {"pages_done": 4000, "gpu_seconds": 7200, "prompt_tokens": 90, "wasted_tokens": 9}
    history = History(RunStats(pages_done=50_000, gpu_seconds=36_000))
    job = snapshot(run("done", **stats), history=history, hourly_price=3)
    rows = {name: values for name, *values in facts.usage(job).rows}
    assert rows["GPU hours"] == ["2.00", "10.00"]
    assert rows["Cost per 1,000 pages"] == ["1.50", "0.60"]
    assert rows["Wasted tokens"][0] == "9 (10%)"


def test_doubts_show_with_what_they_cost_and_what_to_run():
    stats = {"prompt_tokens": 100, "pages_asked_again": 2, "asked_again_tokens": 25}
    counts = counted(9, pending=4)
    counts = replace(counts, pages=replace(counts.pages, doubtful=3))
    job = snapshot(run("done", **stats), counts=counts, history=History(RunStats(**stats)))
    page = job_page(replace(job, pages_to_check=4), Links())
    for words in ("3 doubtful", "2 pages, 25% of the tokens", "4 pending pages", "pagemill doubts"):
        assert words in page


def test_a_large_fleet_shows_its_troubled_workers_first():
    crew = [*(worker() for _ in range(500)), worker("silent", host="sick")]
    rows = facts.workers(snapshot(run("running", *crew))).rows
    assert rows[0][:2] == ["sick #1", "silent"] and rows[-1][0] == "and 489 more"


def test_a_job_without_runs_has_a_page():
    assert "No run has begun" in job_page(snapshot(counts=counted()), Links())


def test_one_page_of_work_has_every_chart():
    history = History(RunStats.total([{"attempts": {"done": 1}}]), [RunTotal(ago(hours=1), 0, 1)])
    job = snapshot(run("done"), counts=counted(1), minutes=[(ago(hours=1), 1)], history=history)
    [picture] = re.findall(r"base64,([^)]+)", job_page(job, Links()))
    assert [chart[0].text for chart in ElementTree.fromstring(base64.b64decode(picture))] == [
        "Pages done, by night",
        "Documents left, by night",
        "Pages per minute",
        "Pages by method",
        "Attempts by outcome",
    ]
