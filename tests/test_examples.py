"""The example job files hold settings that their kinds and engines accept."""

from pathlib import Path

import pytest

from pagemill.core.environment import Environment
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.launch.launcher import Launcher
from pagemill.kinds import build_kind
from pagemill.settings.loading import read_job_file

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
MODELS = {
    "correct-records.toml": ["Qwen/Qwen3-8B"],
    "fleet.toml": ["baidu/Unlimited-OCR"],
    "generate-json.toml": ["Qwen/Qwen3-4B-Instruct-2507"],
    "nightly-ocr.toml": ["baidu/Unlimited-OCR"],
    "ocr-then-correct.toml": [
        "baidu/Unlimited-OCR",
        "allenai/olmOCR-2-7B-1025-FP8",
        "Qwen/Qwen3-8B",
    ],
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.toml")))
def test_an_example_builds_its_stages_and_their_engines(name, tmp_path):
    kind = build_kind(read_job_file(EXAMPLES / name), Environment(home=tmp_path))
    stages = [stage for stage in kind.stages if stage.model]
    assert [stage.model.model for stage in stages] == MODELS[name]
    for stage in stages:
        engine = stage.model.engine
        # It raises for whatever the engine cannot honour.
        Launcher(ENGINES[engine], stage.model, stage.launch, stage.canary(engine))


def test_the_examples_can_all_be_deployed_side_by_side():
    jobs = [read_job_file(EXAMPLES / name) for name in MODELS]
    assert len({job.name for job in jobs}) == len({job.destination for job in jobs}) == len(jobs)
