"""Each file, checked by the validator for its kind."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from pagemill.engines.install import PINS
from tests.support.mill import PAGEMILL

PASSWORDS = {"POSTGRES_PASSWORD": "one", "PREFECT_PASSWORD": "two", "S3_PASSWORD": "three"}


@pytest.fixture
def compose_config(program, infra):
    file = ("--file", infra / "compose.yaml", "--env-file", "/dev/null")
    return [program("docker-compose"), *file, "--profile", "gpu", "config", "--format", "json"]


def test_compose_publishes_ports_on_loopback_only(compose_config, succeed):
    services = json.loads(succeed(*compose_config, **PASSWORDS))["services"]
    assert services.keys() == {"postgres", "s3", "prefect", "worker", "gpu-worker"}
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3


@pytest.mark.parametrize("name", PASSWORDS)
def test_compose_has_no_default_password(compose_config, name):
    done = subprocess.run(compose_config, env=PASSWORDS | {name: ""}, capture_output=True)
    assert done.returncode and name.encode() in done.stderr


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
    (commands / "pagemill").symlink_to(Path(PAGEMILL))
    verify = (program("systemd-analyze"), "--user", "verify", infra / "systemd/pagemill.service")
    # It only warns of a key or a value that it does not know.
    assert succeed(*verify, HOME=str(tmp_path), XDG_RUNTIME_DIR=str(tmp_path)) == ""
