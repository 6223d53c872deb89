"""Sessions, slots, dialects and several servers."""

import asyncio
import base64
import random
from dataclasses import replace

import pytest

from pagemill.core.errors import OutageError, ReplyError, SettingsError
from pagemill.core.messages import Image, NgramGuard, Request, Sampling
from tests.support.scripted_engine import Say, ScriptedEngine, Status, image_urls
from tests.support.scripted_engine_asking import ask, asked, grouped, on, outcomes, say, until
from tests.support.scripted_engine_wire import WIRES

TEXTS = [str(n) for n in range(40)]
GUARD = NgramGuard(35, 128, [7])


@pytest.mark.parametrize("dialect", WIRES)
async def test_each_dialect_chats_and_completes(dialect):
    sampling = Sampling(50, 0.3, 0.7, top_k=65, seed=1, stop=["STOP"])
    with ScriptedEngine(dialect=dialect, api_key="k") as engine:
        async with grouped(engine, key="k") as group, group.session() as model:
            assert await model.engine() == dialect
            assert not model.asked
            raw = await model.ask(Request("naïve “text”\n\ndata: STOP here", sampling))
            engine.reply = lambda body: Say("a b c", reasoning="hmm")
            chat = await model.ask(say("one two", 2, thinking=False, json_schema={"type": "null"}))
    assert (raw.text, raw.finish_reason) == ("naïve “text”\n\ndata: ", "stop")
    assert (chat.text, chat.finish_reason, chat.reasoning) == ("a b", "length", "hmm")
    assert (model.prompt_tokens, chat.completion_tokens, model.asked) == (7, 2, True)
    sent, chatted = engine.requests
    assert sent.items() >= {"temperature": 0.3, "top_p": 0.7, "top_k": 65, "seed": 1}.items()
    assert chatted["chat_template_kwargs"] == {"enable_thinking": False}
    assert chatted["response_format"]["json_schema"]["schema"] == {"type": "null"}


async def test_images_arrive_whole_and_in_order():
    images = [random.Random(size).randbytes(size) for size in (1_000_001, 2, 3 * 2**16)]
    with ScriptedEngine() as engine:
        async with grouped(engine) as group:
            await ask(group, say(["a \0 b", *(Image(data, "image/jpeg") for data in images)]))
    urls = [f"data:image/jpeg;base64,{base64.b64encode(data).decode()}" for data in images]
    assert image_urls(engine.requests[0]) == urls


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("vllm", ["vllm_xargs"]),
        ("sglang", ["custom_params"]),
        ("openai", ["vllm_xargs", "custom_params"]),
    ],
)
async def test_the_guard_goes_in_the_engines_own_field(dialect, fields):
    request = say("x", ngram_guard=GUARD, keep_special_tokens=True, extra={fields[0]: {"more": 1}})
    with ScriptedEngine(dialect=dialect) as engine:
        async with grouped(engine) as group:
            await ask(group, request)
    (body,) = engine.requests
    assert body[fields[0]].pop("more") == 1
    for field in fields:
        assert body[field] == {"ngram_size": 35, "window_size": 128, "whitelist_token_ids": [7]}
    assert body["skip_special_tokens"] is False


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("trtllm", {"ngram_guard": GUARD}),
        ("llamacpp", {"ngram_guard": GUARD}),
        ("fastdeploy", {"keep_special_tokens": True}),
    ],
)
async def test_a_field_that_an_engine_lacks_is_refused(dialect, fields):
    with ScriptedEngine(dialect=dialect) as engine:
        async with grouped(engine) as group:
            with pytest.raises(SettingsError, match="use vllm or sglang"):
                await ask(group, say("x", **fields))
    assert not engine.requests


async def test_text_that_json_cannot_hold_is_the_requests_fault():
    with ScriptedEngine() as engine:
        async with grouped(engine) as group:
            (error,) = await outcomes(group, ["\ud800"])
    assert (type(error), error.cause) == (ReplyError, "unsendable")


@pytest.mark.parametrize("suffix", ["/", "/v1", "/v1/"])
async def test_a_url_may_end_in_v1_and_never_goes_through_a_proxy(suffix, monkeypatch):
    with ScriptedEngine() as engine, ScriptedEngine(lambda body: "proxied") as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        async with grouped(server=[engine.url + suffix]) as group:
            assert (await ask(group, "direct")).text == "direct"


async def test_a_model_is_asked_by_the_name_that_the_server_gives_it():
    with ScriptedEngine(model="Unlimited-OCR") as engine:
        async with grouped(engine, model="baidu/Unlimited-OCR") as group:
            await ask(group, "x")
    assert engine.requests[0]["model"] == "Unlimited-OCR"


async def test_concurrency_caps_all_servers_together_and_holds_until_the_session_ends():
    held = peak = 0

    async def attempt(group):
        nonlocal held, peak
        async with group.session() as model:
            await model.ask(say("x"))
            held += 1
            peak = max(peak, held + group.stats().in_flight)
            await asyncio.sleep(0.02)
            held -= 1

    with ScriptedEngine(delay=0.02) as one, ScriptedEngine(delay=0.02) as two:
        async with grouped(one, two, concurrency=5) as group:
            await asyncio.gather(*(attempt(group) for _ in range(30)))
    assert peak == 5
    assert min(one.count, two.count) >= 5
    assert one.count + two.count == 30


async def test_attempts_are_admitted_in_order_of_asking():
    with ScriptedEngine() as engine:
        async with grouped(engine, concurrency=1) as group:
            await outcomes(group, TEXTS)
    assert asked(engine) == TEXTS


async def test_cancelling_at_any_moment_leaks_nothing():
    chance = random.Random(0)
    with ScriptedEngine(fault=on("3", Status(500)), delay=0.03) as engine:
        async with grouped(engine, concurrency=4) as group:
            tasks = [asyncio.create_task(ask(group, str(n % 10))) for n in range(120)]
            for task in chance.sample(tasks, 100):
                task.cancel()
                await asyncio.sleep(chance.random() * 0.004)
            await asyncio.gather(*tasks, return_exceptions=True)
            await until(lambda: engine.running == 0)
            engine.delay = 60
            tasks = [asyncio.create_task(ask(group, "long")) for _ in range(6)]
            await until(lambda: asked(engine).count("long") == 4)
            assert group.stats().in_flight == 4
            for task in tasks:
                task.cancel()
            await until(lambda: engine.running == 0)
            assert group.stats().in_flight == 0


async def test_closing_ends_those_who_wait():
    with ScriptedEngine(delay=60) as engine:
        async with grouped(engine, concurrency=2) as group:
            errors = asyncio.create_task(outcomes(group, list("abcd")))
            await until(lambda: engine.running == 2)
        assert {type(error) for error in await errors} == {OutageError}
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize("fault", [Status(500), Status(503), Status(429, retry_after=60)])
async def test_load_moves_to_the_healthy_server(fault):
    with ScriptedEngine(fault=lambda body: fault) as sick, ScriptedEngine(delay=0.01) as well:
        async with grouped(sick, well) as group:
            assert await outcomes(group, TEXTS) == TEXTS
    assert sick.count < len(TEXTS)


async def test_a_server_that_is_down_at_the_start_joins_later():
    with ScriptedEngine() as late, ScriptedEngine(delay=0.01) as early:
        late.die()
        async with grouped(late, early) as group:
            assert await outcomes(group, TEXTS) == TEXTS
            late.revive()
            while not late.count:
                assert await outcomes(group, TEXTS) == TEXTS


@pytest.mark.parametrize("other", [{"model": "another"}, {"dialect": "sglang"}])
async def test_servers_that_differ_are_refused_before_any_request(other):
    with ScriptedEngine() as one, ScriptedEngine(**other) as two:
        async with grouped(one, two) as group:
            with pytest.raises(SettingsError):
                await ask(group, "x")
    assert one.count == two.count == 0


@pytest.mark.parametrize("metrics", [True, False])
async def test_the_limit_grows_to_fill_an_engine(metrics):
    with ScriptedEngine(slots=40, delay=600, prefill=0, metrics=metrics) as engine:
        async with grouped(engine) as group:
            assert (group.stats().state, group.limit) == ("idle", 8)
            work = asyncio.create_task(outcomes(group, ["one two"] * 200))
            await until(lambda: engine.waiting > 0)
            await until(lambda: not metrics or group.stats().running == 40)
            stats = group.stats()
            work.cancel()
    assert (stats.engine, stats.state, stats.gpus) == ("vllm", "ready", 0)
    assert stats.running == (40 if metrics else None)
    assert 0 < stats.busy_seconds <= stats.up_seconds
    assert engine.peak_in_flight < 100


async def test_a_long_reply_is_whole_although_its_socket_is_read_in_batches():
    text = " ".join(map(str, range(400)))
    with ScriptedEngine(delay=0.8, steps=400) as engine:
        async with grouped(engine) as group:
            assert (await ask(group, replace(say(text), sampling=Sampling(999)))).text == text
