"""Each file, checked by the validator for its kind."""

import re

import pytest

from pagemill.engines.launch.install import PINS
from tests.support.mill import PAGEMILL


def test_the_dockerfile(program, succeed, infra):
    assert succeed(program("hadolint"), infra / "Dockerfile") == ""


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_the_images_have_the_pinned_engines(infra, engine):
    pinned = re.findall(rf"^{engine}==(.+)", (PINS / f"{engine}.txt").read_text(), re.MULTILINE)
    tags = re.findall(rf":v([\d.]+)\S* AS {engine}\b", (infra / "Dockerfile").read_text())
    assert tags == pinned * 2


@pytest.mark.parametrize("script", ["slurm/worker.sbatch", "apptainer/engine.sh"])
def test_the_shell_scripts(program, succeed, infra, script):
    assert succeed(program("shellcheck"), infra / script) == ""


def test_the_systemd_unit(program, succeed, infra, tmp_path):
    (commands := tmp_path / ".local" / "bin").mkdir(parents=True)
    (commands / "pagemill").symlink_to(PAGEMILL)
    verify = (program("systemd-analyze"), "--user", "verify", infra / "systemd/pagemill.service")
    # It only warns of a key or a value that it does not know.
    assert succeed(*verify, HOME=str(tmp_path), XDG_RUNTIME_DIR=str(tmp_path)) == ""
