"""What the pinned wheels can confirm without a GPU: our flags, variables, metrics and request."""

import json
import os
import signal
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pymupdf
import pytest

from pagemill.core.messages import Launch
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.backends.sglang import NGRAM_PROCESSOR
from pagemill.engines.launch.gpus import Copy, Gpus
from pagemill.engines.launch.launcher import Launcher
from pagemill.kinds.ocr.profiles import DEFAULT, built_in
from pagemill.settings import ModelSettings
from tests.support import pinned_parser
from tests.support.documents import photograph
from tests.support.mill import wait_for
from tests.support.ocr_jobs import ocr_kind
from tests.support.pinned_engines import newer_sglang_python, pinned_executable
from tests.support.scripted_engine import ScriptedEngine
from tests.support.scripted_engine_asking import say
from tests.support.stand_in_model import BOS_ID, IMAGE_ID, token_ids, write_unlimited_ocr

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

NO_GPU = {"VLLM_TARGET_DEVICE": "cpu", "HF_HUB_OFFLINE": "1"}
EVERY_SETTING = {
    "model_revision": "main",
    "tensor_parallel": 2,
    "pipeline_parallel": 2,
    "dtype": "bfloat16",
    "quantization": "fp8",
    "context_length": 4096,
    "memory_share": 0.7,
    "download_dir": "models",
    "trust_remote_code": True,
    "seed": 1,
}
# What Baidu's script, which renders at 300 dpi, shows the model: 4 by 6 tiles, and 3 by 4.
SCRIPT_TOKENS = {"a4": 2733, "letter": 1513}


def profile_launcher(engine, profile, **settings):
    model = built_in()[profile].model or "any/model"
    stage = ocr_kind(engine=engine, model_profile=profile, model=model, **settings).stages[0]
    return Launcher(ENGINES[engine], stage.model, stage.launch, stage.canary(engine))


def text_launcher(engine, **settings):
    settings = ModelSettings(engine=engine, model="any/model", **settings)
    return Launcher(ENGINES[engine], settings, Launch(), say("Hello"))


def invoke(launcher, folder, preprocessors):
    copy = Copy(0, launcher.engine.name, Gpus(("0",)), preprocessors)
    return launcher.invocation(Path("engine"), copy, Path(tempfile.mkdtemp(dir=folder)))


def launchers(engine, pinned):
    for name, profile in built_in().items():
        starts = profile.engines is None or engine in profile.engines
        if starts and not (pinned and profile.launch(engine).since):
            yield name, profile_launcher(engine, name, trust_remote_code=True)
    yield "text", text_launcher(engine)
    lookup = {} if "prompt_lookup" in ENGINES[engine].cannot else {"prompt_lookup": True}
    yield "every setting", text_launcher(engine, **EVERY_SETTING, **lookup)
    yield "mistyped", text_launcher(engine, engine_args="--no-such-flag")


@pytest.mark.parametrize(
    ("engine", "pinned"), [("vllm", True), ("sglang", True), ("sglang", False)]
)
def test_the_engines_own_parser_takes_every_launch_line(engine, pinned, tmp_path):
    python = pinned_executable(engine).with_name("python") if pinned else newer_sglang_python()
    lines = {}
    for name, launcher in launchers(engine, pinned):
        for preprocessors in (1, 4):
            invocation = invoke(launcher, tmp_path, preprocessors)
            ours = sorted(invocation.env.keys() - os.environ.keys())
            lines[f"{name}, {preprocessors}"] = (invocation.argv[1:], ours)
    assert f"{DEFAULT}, 4" in lines
    given, answered = tmp_path / "lines.json", tmp_path / "verdicts.json"
    given.write_text(json.dumps(lines))
    argv = [python, "-P", pinned_parser.__file__, engine, given, answered]
    subprocess.run(argv, check=True, cwd=tmp_path, env=os.environ | NO_GPU)

    verdicts = json.loads(answered.read_text())
    refused = verdicts["refused"]
    assert all("such-flag" in refused.pop(f"mistyped, {count}") for count in (1, 4))
    assert refused == {}
    if engine == "sglang":
        assert json.loads(verdicts["ngram_processor"]) == json.loads(NGRAM_PROCESSOR)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_the_pinned_source_names_our_gauges(engine):
    package = next(pinned_executable(engine).parents[1].glob(f"lib/*/site-packages/{engine}"))
    files = [path for path in package.rglob("*.py") if "metrics" in str(path.relative_to(package))]
    source = "".join(path.read_text() for path in files)
    assert all(f'"{gauge}"' in source for gauge in ENGINES[engine].gauges)


def test_vllm_renders_the_default_request_as_baidus_script_does(mill, tmp_path):
    executable = pinned_executable("vllm")
    profile = built_in()[DEFAULT]
    bodies = {paper: request_for(paper, profile.model, mill) for paper in SCRIPT_TOKENS}
    weights = write_unlimited_ocr(tmp_path / "model")
    invocation = invoke(profile_launcher("vllm", DEFAULT, model_path=str(weights)), tmp_path, 1)

    with render_server(executable, invocation) as render:
        for paper, body in bodies.items():
            rendered = render(body)
            image = [IMAGE_ID] * SCRIPT_TOKENS[paper]
            assert rendered["token_ids"] == [BOS_ID, *image, *token_ids("document parsing.")]
            sampling = rendered["sampling_params"]
            assert sampling["temperature"] == 0
            assert sampling["skip_special_tokens"] is False
            assert sampling["extra_args"] == {"ngram_size": 35, "window_size": 128}
            assert sampling["max_tokens"] == profile.sampling.max_tokens


def request_for(paper, model, mill):
    """The body that a job sends for a 300 dpi scan of this size."""
    width, height = pymupdf.paper_size(paper)
    with pymupdf.open() as document:
        page = document.new_page(width=width, height=height)
        page.insert_text((72, 144), f"One line on {paper} paper.", fontsize=14)
        photograph(page, dpi=300).save(mill.source / f"{paper}.pdf", resolution=300)
    with ScriptedEngine(dialect="vllm", model=model) as engine:
        mill.run("ocr", server=engine.url, model=model, max_attempts=1)
    return engine.requests[0]


@contextmanager
def render_server(executable, invocation):
    """vLLM's front end alone, with our flags. It answers with the model's input."""
    headers = {"Authorization": f"Bearer {invocation.key}", "Content-Type": "application/json"}

    def call(path, data=None):
        request = urllib.request.Request(invocation.url + path, data, headers)
        with urllib.request.urlopen(request, timeout=300) as response:
            return response.read()

    def is_ready():
        assert server.poll() is None, "the render server ended"
        with suppress(OSError):
            return call("/v1/models")

    argv = [executable, "launch", "render", *invocation.argv[2:]]
    with subprocess.Popen(argv, env=invocation.env | NO_GPU, start_new_session=True) as server:
        try:
            wait_for(is_ready, 900)
            yield lambda body: json.loads(
                call("/v1/chat/completions/render", json.dumps(body).encode())
            )
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
