import io

import pytest

from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.engines.chat import chat
from pagemill.settings import ModelSettings
from tests.support.scripted_engine import ScriptedEngine, Status, last_text
from tests.support.scripted_engine_asking import on


async def talk(engine, lines, home, max_tokens=None, **options):
    typed, shown = io.StringIO("".join(f"{line}\n" for line in lines)), []

    def read_line():
        if not (line := typed.readline()):
            raise EOFError
        return line

    settings = ModelSettings(server=[engine.url], max_tokens=max_tokens)
    environment = Environment(home=home)
    await chat(
        settings, environment=environment, read_line=read_line, write=shown.append, **options
    )
    return shown


def contents(body):
    return [message["content"] for message in body["messages"]]


async def test_turns_see_the_history_until_clear_and_stop_leaves(tmp_path):
    with ScriptedEngine(lambda body: last_text(body).upper()) as engine:
        lines = ["one", "", "two", " clear ", "three", "stop", "four"]
        shown = await talk(engine, lines, tmp_path, system_prompt="Shout.", greedy=True, stop=["X"])
    assert "".join(shown) == "ONE\nTWO\nTHREE\n"
    assert [contents(body) for body in engine.requests] == [
        ["Shout.", "one"],
        ["Shout.", "one", "ONE", "two"],
        ["Shout.", "three"],
    ]
    assert (engine.requests[0]["temperature"], engine.requests[0]["stop"]) == (0, ["X"])


async def test_a_reply_streams_and_cannot_drive_the_terminal(tmp_path):
    with ScriptedEngine(lambda body: "a b \x1b[2J c d e", delay=1) as engine:
        shown = await talk(engine, ["hello"], tmp_path)
    assert "".join(shown) == "a b [2J c d e\n"
    assert len(shown) > 2


@pytest.mark.parametrize("dialect", ["vllm", "sglang", "trtllm"])
async def test_the_oldest_turns_go_when_the_context_is_full(tmp_path, dialect):
    lines = [f"turn{n} " + "w " * 29 for n in range(8)]
    with ScriptedEngine(lambda body: "fine " * 10, dialect=dialect, context=120) as engine:
        shown = await talk(engine, lines, tmp_path, max_tokens=20, system_prompt="Be brief.")
    cut_off = [reply for reply in "".join(shown).splitlines() if reply.count("fine") < 10]
    # TensorRT-LLM does not say how long its context is, until a reply runs into it.
    assert len(cut_off) == (dialect == "trtllm")
    system, oldest, *_, newest = contents(engine.requests[-1])
    assert (system, newest) == ("Be brief.", lines[-1])
    assert oldest in lines[5:7]


async def test_a_failed_turn_is_reported_and_leaves_the_history_alone(tmp_path, caplog):
    with ScriptedEngine(fault=on("bad", Status(500)), context=100) as engine:
        shown = await talk(engine, ["one", "bad", "w " * 200, "two"], tmp_path)
    assert "".join(shown) == "one\ntwo\n"
    assert contents(engine.requests[-1]) == ["one", "one", "two"]
    assert caplog.text.count("No reply") == 2


async def test_chat_needs_a_model(tmp_path):
    with pytest.raises(SettingsError, match="--server"):
        await chat(ModelSettings(), environment=Environment(), read_line=input, write=print)
