"""A whole job on several copies of a model."""

import socket

from pagemill.reports.dashboard.facts import progress
from tasks.snapshot import take_snapshot
from tests.support.mill import write_lines
from tests.support.scripted_engine_process import FakeExecutable

SCRIPT = """
import os, pathlib
from tests.support.scripted_engine import Die
home = pathlib.Path(__file__).parent
def fault(body):
    if os.environ["CUDA_VISIBLE_DEVICES"] == "1":
        (home / "died").touch()
        return Die()
# The good copy is slow until the bad one has had its turn.
delay = lambda body: 0.01 if (home / "died").exists() else 0.5
"""


def test_a_job_finishes_without_a_bad_gpu_and_names_it(mill, tmp_path):
    write_lines(mill.source / "r.jsonl", [{"prompt": f"Story {n}"} for n in range(300)])
    (script := tmp_path / "script.py").write_text(SCRIPT)
    engine = {"engine": "vllm", "engine_path": str(FakeExecutable(tmp_path, script=script).path)}
    limits = {"max_restarts": 0, "max_attempts": 1, "concurrency": 2}
    outcome = mill.run("generate", model="m", gpus="0,1", **engine, **limits)

    assert (outcome.exit_code, outcome.counts.chunks.done) == (0, 300)
    name = f"{socket.gethostname()}: vllm on GPU 1"
    assert outcome.as_json()["run"]["copies_left_out"] == {name: 1}
    assert abs(outcome.stats.gpu_seconds - 2 * outcome.stats.engine_seconds) < 0.01
    assert name in progress(mill.workspace.database.run(take_snapshot, mill.job))["Left out"]
