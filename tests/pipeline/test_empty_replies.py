"""A reply with no answer in it is a failed attempt."""

import pytest

from tests.support.documents import text_pdf
from tests.support.mill import write_lines
from tests.support.scripted_engine import Say, ScriptedEngine

EMPTY = [
    "",
    " \n\t",
    "<think>Let me see.</think>\n",
    "Let me see.</think>",
    Say("<think>Let me", "length"),
    Say("", reasoning="Let me see."),
]


@pytest.mark.parametrize(("kind", "field"), [("correct", "text"), ("generate", "prompt")])
def test_an_empty_reply_spends_an_attempt(mill, engine, kind, field):
    write_lines(mill.source / "r.jsonl", [{field: f"Reply {n}"} for n in range(len(EMPTY))])
    engine.reply = lambda body: next(r for n, r in enumerate(EMPTY) if f"Reply {n}" in str(body))
    outcome = mill.run(kind, server=engine.url, max_attempts=2)
    assert [(group.cause, group.count) for group in outcome.failures] == [("empty-reply", 6)]
    assert (outcome.exit_code, sum("Reply " in str(body) for body in engine.requests)) == (3, 12)


def test_an_answer_after_thinking_and_a_text_about_thinking_are_done(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", [{"text": "<think>A tag.</think>"}, {"text": "Tbe end."}])
    engine.fault = lambda body: "<think>Hm.</think>The end." if "Tbe end" in str(body) else None
    assert correct().exit_code == 0
    assert [r["corrected"] for r in mill.records("r.jsonl")] == [
        "<think>A tag.</think>",
        "The end.",
    ]


def test_an_empty_chained_correction_fails_and_keeps_the_page(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One"])
    engine.reply = lambda body: "It was tbe best of times."
    with ScriptedEngine(lambda body: "") as corrector:
        counts = read(correction={"server": corrector.url}, max_attempts=1).counts
    assert (counts.pages.done, counts.chunks.failed) == (1, 1)
    assert mill.sidecar("a.pdf")["pages"][0]["text"] == "It was tbe best of times."
