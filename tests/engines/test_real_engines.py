"""Each engine is started once, because a start takes minutes on a CPU."""

import json
import urllib.error
import urllib.request
from dataclasses import replace

import psutil
import pytest

from pagemill.core.environment import Environment
from pagemill.core.errors import ContextOverflow, EngineCrash, ReplyError
from pagemill.core.messages import Image, NgramGuard, Request, Sampling
from pagemill.engines.chat import chat
from pagemill.settings import ModelSettings
from tests.support.real_engines import CHAT_MODEL, REAL_ENGINES, chat_settings
from tests.support.scripted_engine_asking import ask, grouped, is_alive, outcomes, say, until

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

CONTEXT = 512
SCHEMA = {
    "type": "object",
    "properties": {"answer": {"enum": ["yes", "no"]}},
    "required": ["answer"],
    "additionalProperties": False,
}
LOOP = Request("a b c d " * 12, Sampling(24))


@pytest.mark.parametrize("engine", REAL_ENGINES)
async def test_a_real_engine_from_start_to_stop(engine, tmp_path):
    guard = NgramGuard(size=4, window=64) if engine == "sglang" else None
    canary = say("Hello", 4, ngram_guard=guard)
    settings = chat_settings(engine, CONTEXT)
    async with grouped(home=tmp_path, canary=canary, **settings) as group:
        await check_replies(group)
        await check_overflow(group)
        await check_faults(group)
        if guard:
            assert (await ask(group, LOOP)).text.count("a b c d") >= 4
            assert "a b c d" not in (await ask(group, replace(LOOP, ngram_guard=guard))).text
        client = group._servers[0].connection.client
        url, key = client.url, client._key
        await check_console(url, key, tmp_path)
        processes = psutil.Process().children(recursive=True)
        check_privacy(url, key, processes, tmp_path)
        await group.stop()
        await until(lambda: not any(is_alive(process.pid) for process in processes), 10)


@pytest.mark.parametrize("engine", ["llamacpp"])
async def test_a_real_engine_that_is_killed_is_restarted(engine, tmp_path):
    def kill(_):
        for process in psutil.Process().children()[0].children():
            process.kill()

    async with grouped(home=tmp_path, **chat_settings(engine)) as group:
        with pytest.raises(EngineCrash):
            await ask(group, say("Write a very long story.", 1500, on_text=kill))
        assert (await ask(group, say("Say hello.", 8))).text
        assert group.stats().restarts == 1


async def check_replies(group):
    reply = await ask(group, say("What is the capital of France?", 60, thinking=False))
    assert "Paris" in reply.text
    assert reply.prompt_tokens > 30
    raw = await ask(group, Request("One, two, three, four,", Sampling(4, top_k=5, top_p=0.9)))
    assert (raw.text.split(",")[0], raw.finish_reason, raw.completion_tokens) == (
        " five",
        "length",
        4,
    )
    for request in (say("Is snow white? Answer in JSON.", 40), Request("JSON: ", Sampling(40))):
        reply = await ask(group, replace(request, json_schema=SCHEMA))
        assert json.loads(reply.text)["answer"] in ("yes", "no")
    replies = await outcomes(group, [say(f"Count from {n} to 99.", 12) for n in range(12)])
    assert all(isinstance(text, str) and text for text in replies)
    assert group.stats().running is not None


async def check_overflow(group):
    with pytest.raises(ContextOverflow):
        await ask(group, say("word " * 3 * CONTEXT))
    for max_tokens in (CONTEXT - 20, 100_000):
        request = replace(say("Say hello."), sampling=Sampling(max_tokens, stop=["!", "."]))
        assert (await ask(group, request)).finish_reason == "stop"


async def check_faults(group):
    with pytest.raises(ReplyError) as refused:
        await ask(group, say(["Read this.", Image(b"not an image")]))
    assert refused.value.cause in ("rejected", "server-error")
    with pytest.raises(ReplyError, match="repeating"):
        await ask(group, Request("elephant " * 30, Sampling(400), loops=lambda text: True))


async def check_console(url, key, home):
    lines = iter(["What is the capital of France?", "clear", "Say hello.", "stop"])
    shown = []
    settings = ModelSettings(server=[url], max_tokens=20)
    environment = Environment(home=home, api_key=key)
    await chat(
        settings, environment=environment, read_line=lines.__next__, write=shown.append, greedy=True
    )
    assert "Paris" in "".join(shown)
    assert "Hello" in "".join(shown)


def check_privacy(url, key, processes, home):
    body = json.dumps({"model": CHAT_MODEL, "prompt": "Hi", "max_tokens": 1}).encode()
    keyless = urllib.request.Request(
        f"{url}/v1/completions", body, {"Content-Type": "application/json"}
    )
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(keyless)
    (log,) = home.glob("logs/engines/*.log")
    assert key not in log.read_text()
    alive = [process for process in processes if is_alive(process.pid)]
    assert not any(key in " ".join(process.cmdline()) for process in alive)
    sockets = [socket for process in alive for socket in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
