"""The wrapper, first around a stand-in that shows what it was given, then around Apptainer."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mill import wait_for
from tests.support.scripted_engine_process import ROOT, FakeExecutable


@pytest.fixture
def wrapper(infra, tmp_path):
    (folder := tmp_path / "engines").mkdir()
    return Path(shutil.copy(infra / "apptainer" / "engine.sh", folder / "vllm"))


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("nvidia_status", "variables", "flag"),
    [(0, {}, "--nv"), (9, {"HIP_VISIBLE_DEVICES": "0"}, "--rocm")],
)
def test_it_passes_on_the_gpus_and_the_paths(wrapper, tmp_path, nvidia_status, variables, flag):
    write_script(tmp_path / "apptainer", 'printf "%s\\n" "$@"')
    write_script(tmp_path / "nvidia-smi", f"exit {nvidia_status}")
    (image := wrapper.with_suffix(".sif")).touch()
    (weights := tmp_path / "my weights").mkdir()
    words = ["serve", str(weights), "--download-dir", f"{tmp_path}/new", "--port", "8000"]
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", **variables}
    given = subprocess.check_output([wrapper, *words], env=env, text=True).splitlines()
    assert given == [
        *("exec", flag),
        *("--mount", f'type=bind,"src={weights}","dst={weights}"'),
        *("--mount", f'type=bind,"src={tmp_path}/new","dst={tmp_path}/new"'),
        *(str(image), "vllm", *words),
    ]


def test_a_missing_image_is_a_wrong_setting(wrapper, mill):
    (mill.source / "a.txt").write_text("Some words.")
    outcome = mill.run("correct", engine="vllm", engine_path=str(wrapper), model="scripted")
    assert outcome.exit_code == 2
    assert f"there is no {wrapper}.sif" in str(outcome.error)


@pytest.mark.slow
def test_a_job_runs_on_an_engine_in_a_container(wrapper, mill, program, tmp_path, monkeypatch):
    # The image holds only the engine. Its Python is this machine's, mounted in.
    image = wrapper.with_suffix(".sif")
    (records := tmp_path / "records").mkdir()
    engine = FakeExecutable(records, "sglang")
    for folder in ("sbin", "etc", "dev", "proc", "sys", "tmp", "var/tmp", "root"):
        (image / folder).mkdir(parents=True)
    shutil.copy(engine.path, image / "sbin" / "sglang")
    wrapper, image = (path.rename(path.with_stem("sglang")) for path in (wrapper, image))
    system = [path for path in ("/usr", "/bin", "/lib", "/lib64") if Path(path).exists()]
    mounted = [*system, sys.base_prefix, sys.prefix, str(ROOT), str(records)]
    monkeypatch.setenv("APPTAINER_BIND", ",".join(mounted))
    monkeypatch.setenv("APPTAINER_NO_MOUNT", "tmp,home,cwd")
    monkeypatch.setenv("APPTAINER_NO_PRIVS", "1")  # As for the ordinary user of a cluster.
    if subprocess.run([program("apptainer"), "exec", image, "true"]).returncode:
        pytest.skip("Apptainer may not start containers here")

    (weights := tmp_path / 'weights, "new": v2').mkdir()
    (mill.source / "a.txt").write_text("Some words.")
    place = {"engine": "sglang", "engine_path": str(wrapper), "model_path": str(weights)}
    outcome = mill.run("correct", model="scripted", **place)
    assert (outcome.error, outcome.counts.documents.done) == (None, 1)
    (launch,) = engine.launches
    assert launch["env"]["APPTAINER_CONTAINER"] == str(image)
    assert launch["key"], "the engine could not read its configuration file"
    wait_for(lambda: not any(Path(f"/proc/{launch[name]}").exists() for name in ("pid", "child")))
