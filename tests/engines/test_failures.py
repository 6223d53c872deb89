"""Whose fault a failure is: the request's, the engine's, the settings' or nobody's."""

import asyncio
import itertools
import time
from dataclasses import replace

import pytest

from pagemill.core.errors import (
    ContextOverflow,
    EngineCrash,
    OutageError,
    ReplyError,
    SettingsError,
)
from pagemill.core.messages import Sampling
from tests.support.scripted_engine import (
    Cut,
    Die,
    Drop,
    Freeze,
    Hang,
    Loop,
    Say,
    ScriptedEngine,
    Status,
    StreamError,
)
from tests.support.scripted_engine_asking import (
    CANARY,
    ask,
    asked,
    grouped,
    on,
    outcomes,
    say,
    until,
)
from tests.support.scripted_engine_wire import WIRES


def first(*faults):
    remaining = iter(faults)
    return lambda body: next(remaining, None)


@pytest.mark.parametrize(
    "fault",
    [Status(429), Status(503), StreamError(503), StreamError(200, "The request queue is full.")],
)
async def test_overload_is_waited_out_with_no_canary(fault):
    with ScriptedEngine(fault=first(fault, fault), dialect="sglang") as engine:
        async with grouped(engine) as group, group.session() as model:
            assert (await model.ask(say("hello"))).text == "hello"
    assert model.outages == 2
    assert asked(engine) == ["hello"] * 3


async def test_retry_after_is_honoured():
    times = []

    def fault(body):
        times.append(time.monotonic())
        return Status(429, retry_after=0.6) if len(times) == 1 else None

    with ScriptedEngine(fault=fault) as engine:
        async with grouped(engine) as group:
            await ask(group, "hello")
    assert times[1] - times[0] >= 0.6


@pytest.mark.parametrize("dialect", ["vllm", "sglang", "fastdeploy"])
async def test_a_full_queue_lowers_the_limit(dialect):
    texts = [str(n) for n in range(40)]
    with ScriptedEngine(dialect=dialect, slots=2, queue=0, delay=0.02) as engine:
        async with grouped(engine, concurrency=16) as group:
            assert await outcomes(group, texts) == texts
            assert group.limit < 16
    assert engine.count < 3 * len(texts)


@pytest.mark.parametrize(
    "fault", [Status(429, retry_after=3600), Status(503), Status(500), Status(502), StreamError()]
)
async def test_a_server_that_fails_everything_is_an_outage(fault):
    with ScriptedEngine(fault=lambda body: fault) as engine:
        async with grouped(engine, patience=0.3) as group:
            errors = await outcomes(group, ["hello"] * 20)
    assert {type(error) for error in errors} == {OutageError}
    assert engine.url in str(errors[0])


async def test_a_spell_of_500s_costs_nothing():
    with ScriptedEngine(fault=lambda body: Status(500)) as engine:
        async with grouped(engine) as group:
            replies = asyncio.create_task(outcomes(group, list("abcdef")))
            await until(lambda: asked(engine).count(CANARY) >= 2)
            engine.fault = None
            assert await replies == list("abcdef")


async def test_slow_replies_are_no_outage_while_others_are_turned_away():
    with ScriptedEngine(slots=1, queue=0, delay=0.6, prefill=1) as engine:
        async with grouped(engine, patience=0.4) as group:
            assert await outcomes(group, ["a", "b"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Status(500), "server-error"),
        (Status(400), "rejected"),
        (Status(403), "rejected"),
        (Status(413), "rejected"),
        (StreamError(text="it began well "), "server-error"),
        (Say("some text", finish_reason="abort"), "server-error"),
        (Cut(), "cut-stream"),
        (Cut(tidy=True), "cut-stream"),
        (Drop(), "cut-stream"),
    ],
)
async def test_a_fault_of_one_request_is_its_own(fault, cause):
    with ScriptedEngine(fault=on("bad", fault)) as engine:
        async with grouped(engine) as group:
            good, bad = await outcomes(group, ["good", "bad"])
    assert (good, type(bad), bad.cause) == ("good", ReplyError, cause)
    assert asked(engine).count(CANARY) == 1


@pytest.mark.parametrize("dialect", ["sglang", "trtllm", "fastdeploy", "llamacpp"])
async def test_an_error_inside_a_stream_is_never_a_reply(dialect):
    with ScriptedEngine(fault=on("bad", StreamError(text="half ")), dialect=dialect) as engine:
        async with grouped(engine) as group:
            with pytest.raises(ReplyError):
                await ask(group, "bad")


async def test_requests_that_fail_together_share_a_canary():
    with ScriptedEngine(fault=on("bad", Status(500)), delay=0.5) as engine:
        async with grouped(engine) as group:
            errors = await outcomes(group, ["bad"] * 8)
    assert {type(error) for error in errors} == {ReplyError}
    assert asked(engine).count(CANARY) <= 2


async def test_a_connection_closed_before_any_byte_is_tried_once_more():
    with ScriptedEngine(fault=first(None, Drop())) as engine:
        async with grouped(engine) as group:
            assert [(await ask(group, text)).text for text in "ab"] == ["a", "b"]
    assert asked(engine) == ["a", "b", "b"]


async def test_pings_are_not_progress():
    with ScriptedEngine(fault=on("stuck", Hang("so far "))) as engine:
        async with grouped(engine, stream_timeout=0.5) as group:
            (error,) = await outcomes(group, ["stuck"])
            await until(lambda: engine.abandoned == 1)
    assert error.cause == "silent-stream"


async def test_waiting_in_a_moving_queue_is_not_silence():
    texts = [f"{n} " * 20 for n in range(8)]
    with ScriptedEngine(slots=1, delay=0.2) as engine:
        async with grouped(engine, stream_timeout=0.8, concurrency=8) as group:
            assert await outcomes(group, texts) == texts


async def test_a_whole_request_has_a_limit():
    with ScriptedEngine(delay=30, prefill=0, steps=500) as engine:
        async with grouped(engine, request_timeout=0.5) as group:
            (error,) = await outcomes(group, ["word " * 100])
    assert error.cause == "timeout"


async def test_a_loop_is_ended_while_it_streams():
    request = say("hello", 30_000, loops=lambda text: text.count("and so on") > 50)
    with ScriptedEngine(fault=lambda body: Loop()) as engine:
        async with grouped(engine) as group, group.session() as model:
            with pytest.raises(ReplyError) as error:
                await model.ask(request)
            await until(lambda: engine.abandoned == 1)
    assert (error.value.cause, engine.count) == ("loop", 1)
    assert 150 < model.completion_tokens < 30_000
    assert model.prompt_tokens > 0


@pytest.mark.parametrize("back_after", [0, 0.8])
async def test_all_that_was_inside_a_dying_engine_has_crashed(back_after):
    with ScriptedEngine(delay=60, prefill=0) as engine:
        async with grouped(engine) as group:
            errors = asyncio.create_task(outcomes(group, ["one two"] * 3))
            await until(lambda: engine.running == 3)
            engine.delay = 0
            engine.die(back_after)
            assert [type(error) for error in await errors] == [EngineCrash] * 3
            assert (await ask(group, "again")).text == "again"


@pytest.mark.parametrize("dialect", ["vllm", "sglang"])
async def test_a_request_that_kills_the_engine_has_crashed(dialect):
    with ScriptedEngine(fault=on("poison", Die()), dialect=dialect) as engine:
        async with grouped(engine, patience=0.3) as group:
            (crash,) = await outcomes(group, ["poison"])
            (outage,) = await outcomes(group, ["next"])
    assert (type(crash), type(outage)) == (EngineCrash, OutageError)


async def test_streams_that_break_while_others_go_on_are_no_crash():
    with ScriptedEngine(fault=on("bad", Cut()), prefill=0) as engine:
        engine.delay = lambda body: 60 if "long" in str(body) else 0
        async with grouped(engine) as group:
            others = asyncio.create_task(outcomes(group, ["long one"] * 3))
            await until(lambda: engine.running == 3)
            await asyncio.sleep(0.1)
            errors = await outcomes(group, ["bad", "bad"])
            others.cancel()
    assert [type(error) for error in errors] == [ReplyError] * 2


async def test_errors_from_an_engine_whose_health_fails_are_a_crash():
    with ScriptedEngine() as engine:
        async with grouped(engine) as group:
            await ask(group, "first")
            engine.fault, engine.health = lambda body: StreamError(), 503
            with pytest.raises(EngineCrash):
                await ask(group, "second")


async def test_a_request_that_keeps_killing_an_engine_behind_a_proxy_is_a_crash():
    down = itertools.cycle([Status(502), Status(502), None])
    with ScriptedEngine(fault=lambda body: next(down)) as engine:
        async with grouped(engine) as group:
            with pytest.raises(EngineCrash):
                await ask(group, "poison")
    assert asked(engine) == ["poison", CANARY, CANARY, "poison", CANARY]


async def test_a_hung_engine_is_a_crash_and_is_waited_for():
    with ScriptedEngine(fault=on("poison", Freeze())) as engine:
        async with grouped(engine, stream_timeout=0.3) as group:
            with pytest.raises(EngineCrash, match="stopped generating"):
                await ask(group, "poison")
            engine.die(back_after=0)
            assert (await ask(group, "next")).text == "next"


@pytest.mark.parametrize("key", [None, "not-the-key"])
async def test_a_wrong_key_is_a_setting(key):
    with ScriptedEngine(api_key="the-key") as engine:
        async with grouped(engine, key=key) as group:
            with pytest.raises(SettingsError, match="PAGEMILL_API_KEY"):
                await ask(group, "hello")


@pytest.mark.parametrize("dialect", WIRES)
async def test_an_unknown_model_is_a_setting(dialect):
    with ScriptedEngine(dialect=dialect) as engine:
        async with grouped(engine, model="another") as group:
            errors = await outcomes(group, ["hello"] * 20)
    assert {type(error) for error in errors} == {SettingsError}
    assert engine.completed == 0


async def test_what_is_refused_for_every_request_is_a_setting():
    request = replace(say("hello"), sampling=Sampling(10, top_p=7))
    with ScriptedEngine() as engine:
        async with grouped(engine, canary=request) as group:
            with pytest.raises(SettingsError, match="top_p must be"):
                await ask(group, request)


@pytest.mark.parametrize("dialect", WIRES)
async def test_only_a_prompt_that_leaves_no_room_overflows(dialect):
    with ScriptedEngine(lambda body: "short", dialect=dialect, context=200) as engine:
        async with grouped(engine) as group:
            fits, huge_limit, too_long = await outcomes(
                group, [say("w " * 150, 100), say("w", 10**6), say("w " * 300)]
            )
    assert (fits, huge_limit, type(too_long)) == ("short", "short", ContextOverflow)
    assert engine.count <= 5


async def test_errors_carry_neither_the_prompt_nor_the_key():
    text = "The patient, Jöns Example,\nwas seen on Tuesday"
    echo = Status(400, f"cannot read {text!r} or {text!a}, sent with the-key")
    with ScriptedEngine(fault=on(text, echo), api_key="the-key") as engine:
        async with grouped(engine, key="the-key") as group:
            (error,) = await outcomes(group, [text])
    assert "cannot read" in str(error)
    assert not any(word in str(error) for word in ("patient", "Example", "Tuesday", "the-key"))
