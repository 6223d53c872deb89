"""Engines that pagemill starts, played by a fake executable."""

import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from pagemill.core.errors import EngineCrash, OutageError, SettingsError
from tests.support.scripted_engine_asking import ask, grouped, is_alive, outcomes, until
from tests.support.scripted_engine_process import ROOT, FakeExecutable

SCRIPT = """
from tests.support.scripted_engine import Die, Freeze, last_text
def fault(body):
    return {"die": Die(), "freeze": Freeze()}.get(last_text(body))
"""
OWNER = """
import asyncio, pathlib, sys
from tests.support.scripted_engine_asking import ask, grouped
async def main():
    path, home = sys.argv[1], pathlib.Path(sys.argv[2])
    async with grouped(engine="sglang", engine_path=path, home=home) as g:
        print((await ask(g, "ready")).text, flush=True)
        await asyncio.sleep(600)
asyncio.run(main())
"""


def started(fake, home, engine="vllm", **settings):
    return grouped(engine=engine, engine_path=str(fake.path), home=home, **settings)


def is_gone(launch):
    return not is_alive(launch["pid"]) and not is_alive(launch["child"])


def wrapper(folder, text):
    path = folder / "wrapper"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def mortal(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    return FakeExecutable(tmp_path, script=tmp_path / "script.py")


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm", "fastdeploy", "llamacpp"])
async def test_each_engine_starts_with_a_secret_key_and_stops(engine, tmp_path):
    fake, home = FakeExecutable(tmp_path / "a b", engine), tmp_path / "my home"
    async with started(fake, home, engine) as group:
        assert not fake.launches
        assert (await ask(group, "hello")).text == "hello"
    (launch,) = fake.launches
    assert is_gone(launch)
    assert not list(home.glob("engines/running/*"))
    (log,) = home.glob("logs/engines/*.log")
    if engine != "trtllm":
        assert len(launch["key"]) >= 32
        assert launch["key"] not in " ".join(launch["args"]) + log.read_text()
        assert "api_key='[key]'" in log.read_text()


async def test_a_stopped_engine_starts_again_when_asked(mortal, tmp_path):
    split = {"model": "baidu/Unlimited-OCR", "tensor_parallel": 2}
    async with started(mortal, tmp_path, gpus="4,5", **split) as group:
        await ask(group, "one")
        await group.stop()
        assert is_gone(mortal.launches[0])
        assert group.stats().state == "idle"
        assert (await ask(group, "two")).text == "two"
        assert (group.stats().restarts, group.stats().gpus) == (0, 2)
    assert mortal.launches[1]["env"]["CUDA_VISIBLE_DEVICES"] == "4,5"


@pytest.mark.parametrize("fault", ["die", "freeze"])
async def test_a_dead_or_hung_engine_is_restarted(mortal, tmp_path, fault):
    timeout = 0.4 if fault == "freeze" else 60
    async with started(mortal, tmp_path, stream_timeout=timeout, patience=0.1) as group:
        (crash,) = await outcomes(group, [fault])
        assert type(crash) is EngineCrash
        assert (await ask(group, "next")).text == "next"
        assert group.stats().restarts == 1
        assert is_gone(mortal.launches[0])


async def test_restarts_are_bounded(mortal, tmp_path):
    async with started(mortal, tmp_path, max_restarts=1) as group:
        errors = [(await outcomes(group, ["die"]))[0] for _ in range(3)]
    assert [type(error) for error in errors] == [EngineCrash, EngineCrash, OutageError]
    assert "told to die" in errors[2].__notes__[0]


@pytest.mark.parametrize(("fault", "crashes"), [("Die()", 1), ("Status(500)", 0)])
async def test_an_engine_that_fails_every_request_blames_none(tmp_path, fault, crashes):
    script = tmp_path / "script.py"
    script.write_text(f"from tests.support.scripted_engine import *\nfault = lambda _: {fault}")
    async with started(FakeExecutable(tmp_path, script=script), tmp_path, max_restarts=2) as group:
        errors = [type((await outcomes(group, ["hello"]))[0]) for _ in range(crashes + 1)]
    assert errors == [EngineCrash] * crashes + [OutageError]


@pytest.mark.parametrize(
    ("script", "error", "words"),
    [
        ("echo CUDA out of memory; exit 1", OutageError, "status 1.*\n.*CUDA out of memory"),
        ("echo error: unrecognized arguments: --x; exit 2", SettingsError, "arguments: --x"),
    ],
)
async def test_a_failed_start_shows_the_end_of_the_log(tmp_path, script, error, words):
    async with grouped(
        engine="vllm", engine_path=wrapper(tmp_path, script), home=tmp_path
    ) as group:
        with pytest.raises(error, match=words):
            await ask(group, "hello")


@pytest.mark.parametrize("ending", ["timeout", "close"])
async def test_an_engine_that_never_gets_ready_is_ended_even_if_it_resists(tmp_path, ending):
    record = tmp_path / "pid"
    path = wrapper(tmp_path, f"trap '' TERM; sleep 600 & echo $! > {record}; wait")
    timeout = 2 if ending == "timeout" else 600
    async with grouped(engine="vllm", engine_path=path, home=tmp_path, start_timeout=timeout) as g:
        errors = asyncio.create_task(outcomes(g, ["hello"]))
        await until(lambda: record.exists() and record.read_text())
        if ending == "timeout":
            assert "--start-timeout" in str((await errors)[0])
        else:
            assert g.stats().state == "starting"
    await errors
    await until(lambda: not is_alive(int(record.read_text())), 10)


async def test_nothing_is_left_when_the_watchdog_is_too_slow_to_stop_it(mortal, tmp_path):
    async with started(mortal, tmp_path) as group:
        await ask(group, "one")
        (launch,) = mortal.launches
        psutil.Process(launch["pid"]).parent().suspend()
    assert is_gone(launch)


async def test_nothing_is_left_after_kill_9(tmp_path):
    fake = FakeExecutable(tmp_path, "sglang")
    command = [sys.executable, "-c", OWNER, fake.path, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as owner:
        try:
            assert owner.stdout.readline() == b"ready\n"
            family = psutil.Process(owner.pid).children(recursive=True)
        finally:
            os.kill(owner.pid, signal.SIGKILL)
    assert len(family) == 3
    await until(lambda: not any(is_alive(process.pid) for process in family))
    assert not list(tmp_path.glob("engines/running/*"))
