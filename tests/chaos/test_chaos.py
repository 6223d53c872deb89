"""Three workers on real Postgres and S3, under seeded faults, end with a calm run's results."""

import hashlib
import json
import random
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass

import pytest

from db import counts
from tests.support.documents import text_pdf
from tests.support.s3 import FlakyProxy
from tests.support.scripted_engine import echo, image_urls
from tests.support.scripted_engine_faults import Cut, Die, Hang, Status, StreamError

WORKERS, CONCURRENCY, PAGES_IN_A_FILE = 3, 4, 20
REQUEST_FAULTS = [Status(429, retry_after=0.2), Status(503), StreamError(), Cut(), Hang()]


@dataclass(frozen=True)
class Scale:
    files: int
    faults: tuple[str, ...]
    longest_freeze: float


SHORT = Scale(12, ("kill", "freeze", "postgres", "s3", "kill"), longest_freeze=3)
FULL = Scale(250, ("kill", "freeze", "postgres", "s3") * 5, longest_freeze=45)


class Script:
    """The engine's side: which requests go wrong, and how often each page was asked for."""

    def __init__(self, seed):
        self.random, self.is_calm, self.poison = random.Random(seed), True, None
        self.asked, self.spoiled = Counter(), Counter()

    def __call__(self, body):
        page = hashlib.sha256(image_urls(body)[0].encode()).hexdigest()[:16]
        self.asked[page] += 1
        if page == self.poison:
            return Die(back_after=2)
        # Once for a page, so that no sound page runs out of attempts by bad luck.
        if not self.is_calm and not self.spoiled[page] and self.random.random() < 0.03:
            self.spoiled[page] += 1
            return self.random.choice(REQUEST_FAULTS)
        return None


class Storm:
    def __init__(self, seed, scale, start_worker, cluster, proxy):
        self.random, self.scale = random.Random(seed), scale
        self.start_worker, self.cluster, self.proxy = start_worker, cluster, proxy
        self.workers = [start_worker() for _ in range(WORKERS)]
        self.faults = self.random.sample(scale.faults, len(scale.faults))
        self.struck, self.wake_at = Counter(), {}

    def strike(self):
        fault, number = self.faults.pop(), self.random.randrange(WORKERS)
        self.struck[fault] += 1
        if fault == "kill":
            self.workers[number].kill()
            self.workers[number].wait()
            self.workers[number] = self.start_worker()
        elif fault == "freeze":
            self.workers[number].send_signal(signal.SIGSTOP)
            seconds = self.random.choice([1, self.scale.longest_freeze])
            self.wake_at[self.workers[number]] = time.monotonic() + seconds
        elif fault == "postgres":
            self.cluster.restart(hard=self.random.random() < 0.5)
        else:
            self.proxy.fail_for(3, self.random.choice(["503", "reset", "lose-reply"]))

    def is_over(self):
        for worker, at in list(self.wake_at.items()):
            if time.monotonic() > at:
                worker.send_signal(signal.SIGCONT)
                del self.wake_at[worker]
        return all(worker.poll() is not None for worker in self.workers)


def pages_in(s3, bucket, prefix, keys):
    """By key and number. Each KEY.json must vouch for its Markdown."""

    def read(name):
        return s3.get_object(Bucket=bucket, Key=f"{prefix}/{name}")["Body"].read()

    pages = {}
    for key in keys:
        sidecar = json.loads(read(f"{key}.json"))
        assert sidecar["files"][0]["sha256"] == hashlib.sha256(read(f"{key}.md")).hexdigest()
        pages |= {(key, page["number"]): page for page in sidecar["pages"]}
    return pages


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    "scale", [SHORT, pytest.param(FULL, marks=pytest.mark.slow)], ids=["short", "full"]
)
def test_chaos(scale, pagemill, mill, engine, cluster, s3_server, monkeypatch, request, seed=7):
    s3, bucket, proxy = s3_server.client, s3_server.new_bucket(), FlakyProxy(s3_server.endpoint)
    request.addfinalizer(proxy.close)
    for variable, value in (s3_server.environment | {"AWS_ENDPOINT_URL": proxy.endpoint}).items():
        monkeypatch.setenv(variable, value)
    keys, total = [f"{n}.pdf" for n in range(scale.files)], scale.files * PAGES_IN_A_FILE
    for key in keys:
        texts = [
            f"Page {n} of {key}\n{hashlib.sha256(f'{key}{n}'.encode()).hexdigest()}"
            for n in range(PAGES_IN_A_FILE)
        ]
        s3.upload_file(str(text_pdf(mill.source / key, texts)), bucket, f"in/{key}")
    engine.fault, engine.reply = (script := Script(seed)), echo
    job = {"source": f"s3://{bucket}/in", "server": engine.url, "text_layer": "never"}
    job |= {"image_size": 400, "stream_timeout": 5}

    assert mill.run("ocr", destination=f"s3://{bucket}/calm", **job).exit_code == 0
    calm = pages_in(s3, bucket, "calm", keys)
    assert sum(script.asked.values()) == len(script.asked) == total

    poisoned = (keys[len(keys) // 2], 3)
    script.poison, script.is_calm = calm[poisoned]["text"].split()[-1].rstrip("."), False
    pages, script.asked, engine.delay = set(script.asked), Counter(), 0.3
    out = f"s3://{bucket}/stormy"
    mill.run("ocr", purpose="plan", destination=out, concurrency=CONCURRENCY, **job)
    job_id, log = mill.workspace.job(out).id, mill.out.with_name("workers.log")

    def start_worker():
        with log.open("a") as file:
            return pagemill.start("worker", out, stdout=subprocess.DEVNULL, stderr=file)

    storm = Storm(seed, scale, start_worker, cluster, proxy)
    while not storm.is_over():
        due = (len(scale.faults) - len(storm.faults) + 1) / (len(scale.faults) + 2)
        if storm.faults and len(script.asked) > due * total:
            storm.strike()
        time.sleep(0.05)

    assert not storm.faults
    assert [worker.returncode for worker in storm.workers] == [3] * WORKERS, log.read_text()
    assert "Traceback" not in log.read_text()
    stormy = pages_in(s3, bucket, "stormy", keys)
    assert [place for place in calm if stormy[place] != calm[place]] == [poisoned]
    assert stormy[poisoned]["error"]["cause"] == "crash"
    counted = mill.workspace.database.run(counts.read, job_id)
    assert (counted.pages.done, counted.pages.failed, counted.pages.pending) == (total - 1, 1, 0)

    repeats = sum(script.asked[page] - 1 - script.spoiled[page] for page in pages)
    lost_workers = storm.struck["kill"] + storm.struck["freeze"]
    assert repeats <= CONCURRENCY * (lost_workers + WORKERS * engine.deaths)
    print(f"{total} pages, {dict(storm.struck)}, {engine.deaths} engine deaths, {repeats} repeats")
