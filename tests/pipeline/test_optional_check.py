"""The check changes no exit code, and a stop does not leave the replies in flight unpublished."""

import threading

import pytest

from pagemill.core.doubts import Doubt
from pagemill.documents.check.types import Checked, Verdict
from pagemill.documents.pool import DocumentPool
from pagemill.engines import group
from pagemill.runs.stopping import StopReason
from tasks.runtime.request import RunControl
from tests.support.documents import text_pdf
from tests.support.mill import wait_for
from tests.support.scripted_engine import ScriptedEngine, echo


@pytest.fixture(autouse=True)
def check(monkeypatch):
    """Doubts the replies that begin with `poor`."""

    def verdict(blocks):
        if blocks[0].text.startswith("poor"):
            return Verdict(0.5, (Doubt("skipped-text", "Lines are missing."),), 0.5)
        return Verdict(1, (), 1)

    async def check(pool, path, page, rotation, replies, mode):
        return Checked([*map(verdict, replies)])

    monkeypatch.setattr(DocumentPool, "check", check)


@pytest.mark.parametrize("fault", ["dead", "empty", "dead, and tried again"])
def test_a_broken_second_model_leaves_doubtful_pages_done(mill, engine, read, monkeypatch, fault):
    text_pdf(mill.source / "a.pdf", [f"Page {n}" for n in range(4)])
    engine.reply = lambda body: f"poor {echo(body)}"
    if "again" in fault:
        monkeypatch.setattr(group, "GIVEN_UP_SECONDS", 0)
    with ScriptedEngine(lambda body: "") as second:
        if "dead" in fault:
            second.die()
        model = {"server": second.url, "model": second.model, "concurrency": 1}
        outcome = read(verify="sample", second_model=model, patience=0.5, outage_streak=2)
    pages = outcome.counts.pages
    assert (outcome.exit_code, pages.done, pages.doubtful, engine.count) == (0, 4, 4, 4)


def test_a_token_budget_publishes_every_reply(mill, engine, read):
    for name in "abcdef":
        text_pdf(mill.source / f"{name}.pdf", [name])
    outcome = read(verify="sample", token_budget=1, concurrency=1)
    assert (outcome.exit_code, outcome.counts.documents.done, engine.count) == (4, 1, 1)


def test_a_signal_publishes_the_replies_in_flight(mill, engine, read):
    for name in "abcdef":
        text_pdf(mill.source / f"{name}.pdf", [name])
    engine.delay, control = 1.5, RunControl()
    stopper = threading.Thread(
        target=lambda: wait_for(lambda: engine.running) and control.stop.make(StopReason.SIGNAL)
    )
    stopper.start()
    outcome = read(verify="sample", concurrency=1, control=control)
    stopper.join()
    assert (outcome.exit_code, outcome.counts.documents.done, engine.count) == (4, 1, 1)
