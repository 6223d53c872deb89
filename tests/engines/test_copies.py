"""Several copies of a model, each played by a fake executable."""

import asyncio
import os
import random
import signal

import pytest

from pagemill.core.errors import EngineCrash, OutageError, SettingsError
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.launch.gpus import Gpus, plan_copies
from tests.support.scripted_engine_asking import ask, grouped, is_alive, outcomes, until
from tests.support.scripted_engine_process import FakeExecutable

SCRIPT = """
import os
from tests.support.scripted_engine import Die, Status, last_text
gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
reply = lambda body: gpu or "cpu"
delay = lambda body: 600 if last_text(body) == "long" else 0.01
fault = lambda body: {fault}
"""


def fake(folder, engine="vllm", first="", fault=None):
    """It replies with its GPU. `first` is shell code that runs before it, with that in $gpu."""
    (folder / "script.py").write_text(SCRIPT.format(fault=fault))
    executable = FakeExecutable(folder, engine, script=folder / "script.py")
    before = f"cd '{folder}'; gpu=$CUDA_VISIBLE_DEVICES; echo $gpu >> starts\n{first}\nexec "
    executable.path.write_text(executable.path.read_text().replace("exec ", before, 1))
    return executable


def starts(folder):
    return (folder / "starts").read_text().split() if (folder / "starts").exists() else []


def copies(executable, engine="vllm", **settings):
    home = executable.path.parent
    return grouped(engine=engine, engine_path=str(executable.path), home=home, **settings)


async def all_ready(group):
    """A copy that is down is restarted only while there is work."""
    async with asyncio.timeout(90):
        while await ask(group, "wake") and group.stats().copies_ready < group.stats().copies:
            await asyncio.sleep(0.05)


async def work_until(group, condition):
    ended = []
    async with asyncio.timeout(90):
        while not condition():
            ended += await outcomes(group, ["page"] * 4)
    return ended


@pytest.mark.parametrize("engine", ENGINES)
async def test_copies_share_the_work_on_inherited_gpus_and_all_stop(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a1,MIG-b2")
    executable = fake(tmp_path, engine)
    async with copies(executable, engine) as group:
        await all_ready(group)
        assert set(await outcomes(group, ["page"] * 8)) == {"GPU-a1", "MIG-b2"}
    assert (group.stats().gpus, group.stats().restarts) == (2, 0)
    assert len(list(tmp_path.glob("logs/engines/*.log"))) == 2
    assert not any(is_alive(one[name]) for one in executable.launches for name in ("pid", "child"))
    assert not list(tmp_path.glob("engines/running/*"))


async def test_the_first_starts_alone_and_works_while_the_others_start(tmp_path):
    executable = fake(tmp_path, first="until [ -e go$gpu ]; do sleep 0.05; done")
    async with copies(executable, gpus="0,1,2") as group:
        asking = asyncio.create_task(ask(group, "page"))
        await until(lambda: starts(tmp_path))
        await asyncio.sleep(0.3)
        assert (starts(tmp_path), group.stats().state, group.stats().gpus) == (["0"], "starting", 3)
        (tmp_path / "go0").touch()
        assert (await asking).text == "0"
        await until(lambda: len(starts(tmp_path)) == 3)
        assert (group.stats().state, group.stats().copies_ready) == ("ready", 1)


async def test_a_killed_copy_costs_only_its_own_requests_even_with_no_gpu(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    executable = fake(tmp_path)
    async with copies(executable, data_parallel=2) as group:
        await all_ready(group)
        asking = [asyncio.create_task(outcomes(group, ["long"])) for _ in range(6)]
        await until(lambda: group.stats().running == 6)
        os.kill(executable.launches[0]["pid"], signal.SIGKILL)
        await until(lambda: sum(task.done() for task in asking) >= 3)
        await all_ready(group)
        assert [type(task.result()[0]) for task in asking if task.done()] == [EngineCrash] * 3
        assert (group.stats().in_flight, group.stats().restarts, group.stats().gpus) == (3, 1, 0)
    assert "name them in --gpus" in caplog.text


@pytest.mark.parametrize("bad", ["0", "1"])
async def test_a_gpu_that_never_starts_is_left_out_for_the_whole_run(tmp_path, caplog, bad):
    first = f"[ $gpu = {bad} ] && echo 'CUDA error: invalid argument' && exit 1"
    async with copies(fake(tmp_path, first=first), gpus="0,1", max_restarts=1) as group:
        ended = await work_until(group, lambda: group.stats().left_out)
        await group.stop()
        ended += await outcomes(group, ["page"])
    assert set(ended) == {"0", "1"} - {bad}
    assert group.stats().left_out == (f"vllm on GPU {bad}",)
    assert f"vllm on GPU {bad} keeps failing and is left out" in caplog.text
    assert starts(tmp_path).count(bad) == 2


@pytest.mark.parametrize(
    ("fault", "most_charged"),
    [
        ("gpu == '1' and Die()", 2),
        ("gpu == '1' and Status(500)", 0),
        ("gpu == '1' and Status(400)", 0),
        # These two pass the canary. Only the first crash is charged to the requests inside.
        ("gpu == '1' and last_text(body) == 'page' and Die()", 2),
        ("gpu == '1' and last_text(body) == 'page' and Status(400)", 25),
    ],
)
async def test_a_gpu_that_starts_and_then_fails_is_left_out(tmp_path, fault, most_charged):
    async with copies(fake(tmp_path, fault=fault), gpus="0,1", max_restarts=1) as group:
        await all_ready(group)
        ended = await work_until(group, lambda: group.stats().left_out)
        assert await outcomes(group, ["page"] * 4) == ["0"] * 4
    assert len(ended) - ended.count("0") <= most_charged
    assert group.stats().left_out == ("vllm on GPU 1",)


async def test_a_request_that_kills_every_copy_is_still_charged(tmp_path):
    executable = fake(tmp_path, fault="last_text(body) == 'poison' and Die()")
    async with copies(executable, gpus="0,1") as group:
        for _ in range(3):
            await all_ready(group)
            with pytest.raises(EngineCrash):
                await ask(group, "poison")
        assert not group.stats().left_out


async def test_when_no_copy_starts_each_is_tried_once_and_the_run_ends(tmp_path):
    executable = fake(tmp_path, first="echo CUDA out of memory; exit 1")
    async with copies(executable, gpus="0,1,2,3") as group:
        with pytest.raises(OutageError, match=r"(?s)every copy .*GPU 0.*GPU 3.*out of memory"):
            await ask(group, "page")
    assert (starts(tmp_path)[:2], len(starts(tmp_path))) == (["0", "1"], 4)


async def test_a_first_copy_whose_port_stays_taken_does_not_hold_up_the_others(tmp_path):
    first = "[ $gpu = 0 ] && echo 'Address already in use' && exit 1"
    async with copies(fake(tmp_path, first=first), gpus="0,1", max_restarts=1) as group:
        async with asyncio.timeout(90):
            assert (await ask(group, "page")).text == "1"
        assert group.stats().left_out == ("vllm on GPU 0",)


async def test_wrong_settings_end_the_run_at_the_first_copy(tmp_path):
    async with copies(fake(tmp_path), gpus="0,1,2", engine_args="--no-such-flag") as group:
        with pytest.raises(SettingsError, match="--no-such-flag"):
            await ask(group, "page")
    assert starts(tmp_path) == ["0"]


@pytest.mark.parametrize(
    ("ids", "each", "count", "words"),
    [
        ("0,1", 1, 3, "need 3 GPUs, and 2 can"),
        ("0,1,0", 1, None, "GPU 0 is listed twice"),
        ("MIG-a,MIG-b", 2, None, "cannot span MIG"),
    ],
)
def test_an_impossible_plan_is_refused(ids, each, count, words):
    with pytest.raises(SettingsError, match=words):
        plan_copies("vllm", Gpus(tuple(ids.split(","))), each, count, cores=8)


def test_copies_never_share_a_gpu_nor_take_more_cores_than_there_are():
    chance = random.Random(0)
    for _ in range(300):
        ids = tuple(map(str, chance.sample(range(16), chance.randint(1, 16))))
        each, cores = chance.randint(1, len(ids)), chance.randint(1, 128)
        plan = plan_copies("vllm", Gpus(ids), each, None, cores)
        used = tuple(gpu for copy in plan for gpu in copy.gpus.ids)
        assert used == ids[: len(ids) - len(ids) % each]
        assert {len(copy.gpus.ids) for copy in plan} == {each}
        assert len({copy.label for copy in plan}) == len(plan)
        taken = sum(copy.preprocessors for copy in plan)
        assert taken == len(plan) or len(plan) < taken <= cores - len(used) - len(plan)
