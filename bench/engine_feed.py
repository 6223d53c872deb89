"""How full the client keeps an engine, and what it costs in CPU, against the scripted engine.

    python -m bench.engine_feed [fill] [large] [share] [cpu]

No --concurrency is given, and only the client runs: no rendering, ledger or storage.
"""

import argparse
import asyncio
import random
import tempfile
import time
from pathlib import Path

from pagemill.core.messages import Image
from tests.support.scripted_engine_asking import ask, grouped, say
from tests.support.scripted_engine_process import EngineProcess

SECONDS_PER_REQUEST = 4
SPREAD = 0.7
SERVERS = {
    "metrics": {},
    "no metrics": {"metrics": False},
    "no metrics, no streaming": {"metrics": False, "prefill": 1},
}
FILL_HEADING = (
    "| Slots | Server | Full after | Busy once warm | Longest queue |\n" + "|---" * 5 + "|"
)
SHORT = say("a few words to stream back")


class Feeder:
    """Keeps a few more attempts going than the group's limit, as the scheduler does."""

    def __init__(self, engine, request=SHORT, **settings):
        self.engine, self.request, self.settings = engine, request, settings
        self.going = self.done = 0

    async def run(self):
        async with grouped(self.engine, **self.settings) as group, asyncio.TaskGroup() as tasks:
            while True:
                self._top_up(group, tasks)
                await asyncio.sleep(0.05)

    def _top_up(self, group, tasks):
        while self.going < group.limit + 4:
            self.going += 1
            tasks.create_task(self._attempt(group, tasks))

    async def _attempt(self, group, tasks):
        await ask(group, self.request)
        self.going -= 1
        self.done += 1
        self._top_up(group, tasks)


async def stop(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()


def slow_engine(slots, server):
    return EngineProcess(slots=slots, delay=SECONDS_PER_REQUEST, spread=SPREAD, **SERVERS[server])


async def fill_one(slots, server, warm_up, seconds):
    with slow_engine(slots, server) as engine:
        await asyncio.sleep(0)  # Until the other cases' engines have started too.
        task, began, full = asyncio.create_task(Feeder(engine).run()), time.monotonic(), None
        while (age := time.monotonic() - began) < warm_up:
            if full is None and (await asyncio.to_thread(engine.stats))["running"] == slots:
                full = age
            await asyncio.sleep(0.2)
        await asyncio.to_thread(engine.stats, reset=True)
        await asyncio.sleep(seconds)
        stats = await asyncio.to_thread(engine.stats)
        await stop([task])
    filled = f"{full:.1f} s" if full is not None else "not in time"
    queue = stats["peak_in_flight"] - slots
    return f"| {slots} | {server} | {filled} | {stats['busy_share']:.2%} | {queue} |"


async def fill(warm_up, seconds):
    """These run side by side, since each mostly sleeps."""
    print(FILL_HEADING)
    cases = [fill_one(n, server, warm_up, seconds) for n in (1, 4, 64) for server in SERVERS]
    print(*await asyncio.gather(*cases), sep="\n", flush=True)


async def large(warm_up, seconds):
    print(FILL_HEADING)
    for server in SERVERS:
        print(await fill_one(1000, server, warm_up, seconds), flush=True)


async def share_one(server, warm_up, seconds):
    with slow_engine(64, server) as engine:
        feeders, tasks = [Feeder(engine) for _ in range(4)], []
        for feeder in feeders:
            tasks.append(asyncio.create_task(feeder.run()))
            await asyncio.sleep(warm_up / 4)
        await asyncio.sleep(warm_up * 4)
        await asyncio.to_thread(engine.stats, reset=True)
        for feeder in feeders:
            feeder.done = 0
        await asyncio.sleep(seconds)
        stats = await asyncio.to_thread(engine.stats)
        await stop(tasks)
    shares = ", ".join(f"{f.done / sum(f.done for f in feeders):.0%}" for f in feeders)
    return f"| {server} | {shares} | {stats['busy_share']:.2%} | {stats['peak_in_flight'] - 64} |"


async def share(warm_up, seconds):
    print("| Server | Shares of 4 workers | Busy | Longest queue |\n|---|---|---|---|")
    print(*await asyncio.gather(*(share_one(s, warm_up, seconds) for s in SERVERS)), sep="\n")


async def cpu(warm_up, seconds):
    page = say(["Read this page.", Image(random.Random(0).randbytes(400_000))], 8000)
    cases = {
        "250 words, answered at once": (say("word " * 250, 500), 250, {}),
        "400 kB image, 1,000 tokens at once": (page, 1000, {}),
        "400 kB image, 1,000 tokens one by one over 10 s": (
            page,
            1000,
            {"delay": 10, "steps": 999},
        ),
    }
    print("| Request | Client CPU per request | Requests/s |\n|---|---|---|")
    for name, (request, tokens, options) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "script.py")
            script.write_text(f"def reply(body): return ' word' * {tokens}")
            with EngineProcess(script=script, **options) as engine:
                spent, count, wall = await cpu_one(engine, request, seconds / 6)
        print(f"| {name} | {spent / count * 1000:.2f} ms | {count / wall:.0f} |", flush=True)


async def cpu_one(engine, request, seconds):
    async def repeat(group, until):
        count = 0
        while time.monotonic() < until:
            await ask(group, request)
            count += 1
        return count

    async with grouped(engine, concurrency=32) as group:
        await asyncio.gather(*(ask(group, request) for _ in range(32)))
        began, cpu_before = time.monotonic(), time.process_time()
        counts = await asyncio.gather(*(repeat(group, began + seconds) for _ in range(32)))
        return time.process_time() - cpu_before, sum(counts), time.monotonic() - began


def main():
    parts = {"fill": fill, "large": large, "share": share, "cpu": cpu}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--warm-up", type=float, default=30)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        asyncio.run(parts[name](options.warm_up, options.seconds))
        print()


if __name__ == "__main__":
    main()
