"""The Compose file, as Compose reads it. Its services are run without Docker, as processes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ClientError

from pagemill.engines.backends.flags import free_port
from tests.support.mill import Command, wait_for

PASSWORDS = {"POSTGRES_PASSWORD": "a/b@c", "PREFECT_PASSWORD": "d:e f", "S3_PASSWORD": "g+h/i"}
JOB = """
kind = "ocr"
source = "s3://corpus/scans"
destination = "s3://corpus/text"
work_pool = "cpu"
"""


@pytest.fixture
def config_command(program, infra):
    file = ("--file", infra / "compose.yaml", "--env-file", os.devnull)
    return [program("docker-compose"), *file, "--profile", "gpu", "config", "--format", "json"]


@pytest.fixture
def config(config_command, succeed):
    return succeed(*config_command, **PASSWORDS)


def test_ports_are_published_on_loopback_only(config):
    services = json.loads(config)["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(config_command, name):
    done = subprocess.run(config_command, env=PASSWORDS | {name: ""}, capture_output=True)
    assert done.returncode and name.encode() in done.stderr


class Stack(ExitStack):
    """Each service's own command, variables and health check, moved to free ports on loopback."""

    def __init__(self, config, folder):
        super().__init__()
        self._folder = folder
        self._ports = {port: str(free_port()) for port in ("5432", "8333", "4200")}
        config = re.sub(r"(?<=[/@])(postgres|s3|prefect)(?=:\d)|0\.0\.0\.0", "127.0.0.1", config)
        config = re.sub(r"(?<=[:=])(5432|8333|4200)\b", lambda m: self._ports[m[0]], config)
        config = config.replace("/opt/pagemill/environment", sys.prefix)
        self._config = json.loads(config.replace("/home/pagemill", str(folder)))

    def variables(self, name):
        return self._config["services"][name]["environment"] | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PAGEMILL_HOME": str(self._folder / name),
            "PREFECT_HOME": str(self._folder / f"{name}-prefect"),
        }

    def start(self, name, before=(), after=(), stop=signal.SIGTERM, **popen):
        service, env = self._config["services"][name], os.environ | self.variables(name)
        command = [*before, *(service["command"] or ()), *after]
        process = subprocess.Popen(command, env=env, **({"cwd": self._folder} | popen))
        self.callback(process.wait, 60)
        self.callback(process.send_signal, stop)
        if health := service.get("healthcheck"):
            check = {"args": health["test"][1:], "env": env, "capture_output": True}
            wait_for(lambda: process.poll() or not subprocess.run(**check).returncode, 300)
        assert process.poll() is None

    def start_postgres(self, binaries):
        """As its image would. Prefect needs an extension that the embedded Postgres lacks."""
        data = Path(self.enter_context(tempfile.TemporaryDirectory()))
        owner = {"cwd": data, "user": None if os.geteuid() else "nobody"}
        if owner["user"]:
            shutil.chown(data, "nobody")
        variables = self.variables("postgres")
        (data / "password").write_text(variables["POSTGRES_PASSWORD"])
        login = (f"--username={variables['POSTGRES_USER']}", "--pwfile=password")
        initdb = [binaries / "initdb", *login, "--auth-host=scram-sha-256", "--no-sync", "-EUTF8"]
        subprocess.run([*initdb, "db"], check=True, **owner)
        script = f"CREATE DATABASE {variables['POSTGRES_USER']};\n"
        script += self._config["configs"]["prefect-database"]["content"]
        postgres = binaries / "postgres"
        subprocess.run([postgres, "--single", "-Ddb", "postgres"], input=script.encode(), **owner)
        place = ("-Ddb", "-h127.0.0.1", f"-p{self._ports['5432']}", f"-k{data}")
        self.start("postgres", [postgres], place, stop=signal.SIGINT, **owner)

    def start_s3(self, weed):
        parts = ("master.port", "volume.port", "filer.port")
        names = (*parts, *(f"{part}.grpc" for part in parts), "s3.port.grpc")
        ports = [f"-{name}={free_port()}" for name in names]
        self.start("s3", [weed], [f"-dir={self._folder}", *ports], stop=signal.SIGKILL)


@pytest.fixture
def stack(config, program, tmp_path):
    weed, _ = program("weed"), program("wget")
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    with Stack(config, tmp_path) as stack:
        stack.start_postgres(Path(installed[-1] if installed else program("initdb")).parent)
        stack.start_s3(weed)
        for name in ("prefect", "runner", "worker"):
            stack.start(name)
        yield stack


@pytest.mark.slow
def test_the_services_run_a_deployed_job_and_need_their_passwords(stack, infra, succeed, tmp_path):
    variables = stack.variables("runner")
    keys = (variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"])
    s3 = boto3.Session(*keys).client("s3", endpoint_url=variables["AWS_ENDPOINT_URL"])
    s3.create_bucket(Bucket="corpus")
    s3.upload_file(str(infra.parent / "samples" / "report.pdf"), "corpus", "scans/report.pdf")
    stranger = boto3.Session(keys[0], "wrong").client("s3", endpoint_url=s3.meta.endpoint_url)
    with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
        stranger.list_buckets()
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{variables['PREFECT_API_URL']}/flows/count", b"{}")

    (tmp_path / "job.toml").write_text(JOB)
    pagemill = Command(tmp_path, **variables)
    wait_for(lambda: pagemill.finish(pagemill.start("deploy", "job.toml")).code == 0, 200)
    pagemill("doctor", "job.toml")
    succeed("prefect", "deployment", "run", "pagemill-run/text", "--watch", **variables)
    assert pagemill("status", "s3://corpus/text", "--json").json["documents"]["done"] == 1
    assert s3.get_object(Bucket="corpus", Key="text/report.pdf.md")["Body"].read().strip()
