"""Many short documents on real vLLM: pagemill, one at a time, and a bare client that fills it.

The bare client replays pagemill's own requests. Each trial's documents open with another word, so
the prefix cache holds the instruction for all and a document for none. The order is bare, pagemill,
pagemill, bare. A trial lasts from the first to the last moment that the engine's metrics show work.
"""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress

import aiohttp

from bench.harness import corpora
from bench.harness.figure import Figure, require
from bench.harness.prose import mended
from tests.support.real_engines import CACHE, CHAT_MODEL
from tests.support.scripted_engine import ScriptedEngine, last_text

DOCUMENTS, WORDS = 128, 40
SERIAL_SHARE = 1 / 12
SAMPLING = ("--temperature", "0", "--max-tokens", "48")
START_SECONDS = 900
HEADING = "Trial "
RUNNING = re.compile(r"^vllm:num_requests_(?:running|waiting)\{.*\} (\S+)$", re.MULTILINE)


def _load(url):
    with urllib.request.urlopen(f"{url}/metrics", timeout=60) as reply:
        gauges = RUNNING.findall(reply.read().decode())
    require(gauges, f"{url} does not have vLLM's metrics")
    return sum(map(float, gauges))


def _is_ready(url):
    with suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=5):
        return True
    return False


@contextmanager
def _on_half_the_cores(session, half):
    """With --own-cores. What is started meanwhile keeps them."""
    cores = sorted(os.sched_getaffinity(0))
    if session.options.own_cores:
        require(len(cores) > 1, "--own-cores needs two cores or more")
        os.sched_setaffinity(0, cores[half::2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextmanager
def _server(session):
    if session.options.server:
        yield session.options.server.rstrip("/").removesuffix("/v1"), session.options.model
        return
    path = os.environ.get("PAGEMILL_TEST_VLLM") or CACHE / "bin" / "vllm"
    require(shutil.which(path), f"{path} is absent; set PAGEMILL_TEST_VLLM")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", session.new_folder() / "vllm.log"
    command = [path, "serve", CHAT_MODEL, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--max-model-len", "2048", "--generation-config", "vllm"]
    variables = session.environment | {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    with log.open("wb") as file, _on_half_the_cores(session, 0):
        process = subprocess.Popen(
            command, env=variables, stdout=file, stderr=file, process_group=0
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _is_ready(url):
            in_time = process.poll() is None and time.monotonic() < deadline
            require(in_time, f"vLLM did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(1)
        yield url, CHAT_MODEL
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _busy_seconds(url, work):
    moments, ended = [], threading.Event()

    def watch():
        while not ended.wait(0.1):
            if _load(url):
                moments.append(time.monotonic())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        ended.set()
        watcher.join()
    require(len(moments) > 1, "the trial was too brief to time; raise --scale")
    return moments[-1] - moments[0]


async def _replay(url, bodies, in_flight):
    async def ask(body):
        async with client.post(f"{url}/v1/chat/completions", json=body) as reply:
            text = await reply.text()
        require(reply.ok and "[DONE]" in text, f"the engine answered {reply.status}: {text[:200]}")

    connector, timeout = aiohttp.TCPConnector(limit=in_flight), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as client:
        await asyncio.gather(*map(ask, bodies))


class _Trials:
    def __init__(self, session, url, model):
        self._session, self._url, self._model = session, url, model
        self._count = session.scaled(DOCUMENTS)
        self._number = 100
        self.command_seconds = []
        with ScriptedEngine(lambda body: mended(last_text(body))[:40], model=model) as recorder:
            self._correct(recorder.url, self._documents())
        self._bodies = json.dumps(recorder.requests)
        require(len(recorder.requests) == self._count, "a document was not one request")

    def _documents(self):
        return corpora.text_files(self._count, WORDS, f"{HEADING}{self._number}. ")

    def _correct(self, url, corpus):
        """With no meter, whose sampling would take the engine's cores in our trials alone."""
        places, began = (corpus.folder, self._session.new_folder()), time.monotonic()
        flags = "--server", url, "--model", self._model, *SAMPLING, "--json"
        done = json.loads(self._session.call("correct", *places, *flags))["chunks"]["done"]
        require(done == corpus.units, f"pagemill did {done} of {corpus.units} documents")
        return time.monotonic() - began

    def pagemill(self):
        self._number += 1
        corpus = self._documents()

        def work():
            self.command_seconds.append(self._correct(self._url, corpus))

        return self._count / _busy_seconds(self._url, work)

    def bare(self, share=1, in_flight=None):
        self._number += 1
        bodies = json.loads(self._bodies.replace(f"{HEADING}100", f"{HEADING}{self._number}"))
        del bodies[max(2, round(share * len(bodies))) :]

        def work():
            asyncio.run(_replay(self._url, bodies, in_flight or len(bodies)))

        return len(bodies) / _busy_seconds(self._url, work)


def _mean(what, rates):
    note = "trials: " + ", ".join(f"{rate:.2f}" for rate in rates)
    return Figure(what, sum(rates) / len(rates), "docs/s", note)


def measure(session):
    with _server(session) as (url, model), _on_half_the_cores(session, 1):
        trials = _Trials(session, url, model)
        trials.bare(share=1 / 8)  # Warms the engine and its cache.
        serial = Figure("One document at a time", trials.bare(SERIAL_SHARE, 1), "docs/s")
        yield serial
        first, *middle, last = trials.bare(), trials.pagemill(), trials.pagemill(), trials.bare()
    bare, ours = _mean("A bare client, all at once", [first, last]), _mean("pagemill", middle)
    whole = [session.scaled(DOCUMENTS) / seconds for seconds in trials.command_seconds]
    yield from (bare, ours, _mean("pagemill, whole command", whole))
    yield Figure("pagemill over one at a time", ours.value / serial.value, "x", at_least=2)
    yield Figure("pagemill against the bare client", 100 * ours.value / bare.value, "%", "", 95)
