"""The sbatch template, as it is, on a real Slurm."""

import os
import socket
from pathlib import Path

import pytest

from tests.infra.slurm import Slurm
from tests.support.mill import PAGEMILL, Command, read_lines, wait_for, write_lines
from tests.support.scripted_engine_process import FakeExecutable

pytestmark = pytest.mark.slow

DONE, DONE_WITH_FAILURES, STOPPED = ("COMPLETED", "0:0"), ("FAILED", "3:0"), ("FAILED", "4:0")
NEVER_STARTED = ("CANCELLED", "0:0")


@pytest.fixture(scope="module")
def slurm(program, tmp_path_factory):
    for name in ("munged", "slurmctld", "slurmd", "sbatch"):
        program(name)
    if os.geteuid():
        pytest.skip("slurmd needs root")
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("Slurm listens on the host name's address, which is not loopback here")
    with Slurm(tmp_path_factory.mktemp("slurm"), program) as slurm:
        yield slurm


@pytest.fixture(scope="module")
def login_node(slurm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("login")
    pagemill = Command(folder, PAGEMILL_HOME=folder / "home")
    try:
        pagemill("up", "--listen", "127.0.0.1")
        yield pagemill
    finally:
        pagemill("down")


class Job:
    """Prompts that a scripted engine answers with themselves, planned and ready for workers."""

    def __init__(self, slurm, login_node, infra, folder):
        self._slurm, self._pagemill, self._infra, self._folder = slurm, login_node, infra, folder
        self._out = folder / "out dir"

    def plan(self, count, delay, extra=()):
        self._prompts = [f"Question {number}" for number in range(count)]
        source = self._folder / "prompts.jsonl"
        write_lines(source, [*({"prompt": prompt} for prompt in self._prompts), *extra])
        self.engine = FakeExecutable(self._folder, delay=delay)
        engine = ("--engine", "vllm", "--engine-path", self.engine.path, "--model", "scripted")
        self._pagemill("generate", source, self._out, *engine, "--concurrency", 2, "--plan-only")
        assert not self.engine.launches

    def submit(self, *options, worker=()):
        # As on another host, only worker.env leads to the ledger.
        name, home = Path("services", "worker.env"), self._folder / "node-home"
        (home / name).parent.mkdir(parents=True)
        (home / name).symlink_to(self._pagemill.variables["PAGEMILL_HOME"] / name)
        return self._slurm(
            "sbatch",
            *("--parsable", f"--chdir={self._folder}", *options),
            *(self._infra / "slurm" / "worker.sbatch", self._out, *worker),
            PATH=f"{Path(PAGEMILL).parent}:{os.environ['PATH']}",
            PAGEMILL_HOME=str(home),
        )

    def chunks(self):
        ended = self._pagemill.finish(self._pagemill.start("status", self._out, "--json"))
        return ended.json["chunks"]

    def is_whole(self):
        records = read_lines(*sorted(self._out.glob("prompts.jsonl/part-*.jsonl")))
        return [record["output"] for record in records if record["output"]] == self._prompts


@pytest.fixture
def job(slurm, login_node, infra, tmp_path):
    yield Job(slurm, login_node, infra, tmp_path)
    for log in sorted(tmp_path.glob("*.log")):
        print(log.name, log.read_text(), sep="\n")


def test_an_array_shares_a_job_and_cancels_the_tasks_that_it_does_not_need(slurm, job):
    job.plan(600, delay=0.2)
    assert slurm.endings(job.submit()) == [DONE] * 4 + [NEVER_STARTED]
    assert job.is_whole()
    environments = [launch["env"] for launch in job.engine.launches]
    assert len({env["CUDA_VISIBLE_DEVICES"] for env in environments}) == len(environments) > 1


def test_a_worker_ends_before_its_time_limit_and_the_next_task_finishes(slurm, job):
    job.plan(130, delay=1, extra=[{"no prompt": "This record fails."}])
    array = job.submit("--array=1-9%1", "--time=1")
    first, *others, last, rest = slurm.endings(array)
    # Had Slurm ended a task, its state would be TIMEOUT.
    assert {first, *others} == {STOPPED}
    assert (last, rest) == (DONE_WITH_FAILURES, NEVER_STARTED)
    assert job.is_whole()


@pytest.mark.parametrize("only_the_script", [True, False])
def test_a_cancelled_worker_drains_and_keeps_its_results(slurm, job, only_the_script):
    job.plan(2000, delay=0.5)
    array = job.submit("--array=1")
    wait_for(lambda: job.chunks()["done"], 200)
    slurm("scancel", *(["--batch", "--signal=TERM"] if only_the_script else []), array)
    assert slurm.endings(array) == [STOPPED if only_the_script else ("CANCELLED", "4:0")]
    chunks = job.chunks()
    assert chunks["done"] and chunks["pending"] and not chunks["failed"]


def test_a_wrong_option_is_passed_on_as_exit_2(slurm, job):
    array = job.submit("--array=1", worker=["--no-such-option"])
    assert slurm.endings(array) == [("FAILED", "2:0")]
