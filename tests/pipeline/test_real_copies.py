"""Several real engine processes, started by one pagemill."""

import contextlib
import re
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.mill import wait_for, write_lines
from tests.support.real_engines import chat_settings
from tests.support.scripted_engine_asking import grouped, is_alive, outcomes, say, until

pytestmark = [pytest.mark.engines, pytest.mark.timeout(2400)]

RECORDS = 24
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class RealCopy:
    """A copy that pagemill has started, found by its watchdog."""

    def __init__(self, watchdog):
        words = watchdog.cmdline()
        self.watchdog, self.url = watchdog, f"http://127.0.0.1:{words[words.index('--port') + 1]}"

    @classmethod
    def all(cls):
        children = sorted(psutil.Process().children(), key=psutil.Process.create_time)
        return [cls(p) for p in children if is_alive(p.pid) and "--port" in p.cmdline()]

    @property
    def processes(self):
        return self.watchdog.children(recursive=True)

    def running(self):
        """How many requests it is answering, or None if it is not ready."""
        with contextlib.suppress(OSError), fetch(f"{self.url}/metrics", timeout=30) as reply:
            return float(re.search(rb"\nvllm:num_requests_running\S* (\S+)", reply.read())[1])
        return None


def test_two_copies_of_vllm_finish_a_job_while_one_is_killed(mill):
    write_lines(mill.source / "r.jsonl", [{"prompt": f"Story {n}: Once"} for n in range(RECORDS)])
    settings = chat_settings("vllm", 512) | {"data_parallel": 2, "stream_timeout": 1800}
    mill.run("generate", purpose="plan", concurrency=4, max_tokens=24, max_attempts=1, **settings)

    def kill_the_first():
        wait_for(lambda: mill.counts().chunks.done, 900)
        first, second = RealCopy.all()
        assert second.running() is None, "work should begin before the second copy is ready"
        # Or the first would finish so small a job alone. Its API server goes on, since on waking
        # it would drop its connections, and that counts as a crash too.
        victims = first.processes
        model_processes = victims[0].children(recursive=True)
        for process in model_processes:
            process.suspend()
        try:
            wait_for(lambda: second.running() is not None, 900)
        finally:
            for process in model_processes:
                process.resume()
        wait_for(lambda: second.running() and first.running(), 300)
        survivors = second.processes
        for process in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        done = mill.counts().chunks.done
        wait_for(lambda: mill.counts().chunks.done >= done + 4, 300)
        assert all(is_alive(process.pid) for process in survivors)
        return survivors

    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_the_first)
        outcome = mill.resume("worker")
        survivors = killing.result()
    assert (outcome.exit_code, outcome.counts.documents.done) == (0, RECORDS)
    assert all(record["output"] for record in mill.records("r.jsonl"))
    # The survivor held at least one of the four requests.
    crashes = "SELECT array_agg(message) FROM attempts WHERE outcome = 'crash'"
    messages = mill.workspace.database.run(lambda tx: tx.value(crashes))
    assert 1 <= outcome.stats.attempts["crash"] <= 3, messages
    assert not RealCopy.all()
    assert not any(is_alive(process.pid) for process in survivors)


async def test_vllm_with_several_api_servers_keeps_its_key_health_and_metrics(tmp_path):
    settings = chat_settings("vllm", 512) | {"engine_args": "--api-server-count 2"}
    async with grouped(home=tmp_path, concurrency=6, **settings) as group:
        assert all(await outcomes(group, [say("Say hello.", 2)]))
        (copy,) = RealCopy.all()
        (log,) = tmp_path.glob("logs/engines/*.log")
        await until(lambda: log.read_text().count("Application startup complete") == 2, 300)
        loads = set()
        story = say(
            "Tell a very long story.", 40, on_text=lambda _: loads.add(group.stats().running)
        )
        assert all(isinstance(text, str) for text in await outcomes(group, [story] * 6))
        # The load is that of both servers together, and is not counted twice.
        assert max(loads - {None}) == 6
        # Each new connection goes to either server.
        for _ in range(20):
            assert fetch(f"{copy.url}/health").status == 200
            with pytest.raises(urllib.error.HTTPError, match="401"):
                fetch(f"{copy.url}/v1/models")
        processes = copy.processes
        sockets = [socket for process in processes for socket in process.net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    await until(lambda: not any(is_alive(process.pid) for process in processes), 10)
