"""`pagemill.run`, called as users call it: from scripts and flows in their own projects."""

import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import asdict
from pathlib import Path

import psutil
import pytest

import pagemill as package
from pagemill.core.import_path import python_module
from tests.support import deployments
from tests.support.mill import Command, files_in, wait_for, write_texts

api, job, up = deployments.api, deployments.job, deployments.up

FLOWS = """
import asyncio, os, sys, pagemill, flows, tasks, db
from prefect import flow

@flow(name="own-sync")
def from_a_file():
    # A worker sets the first for each flow run. With the second, pagemill's flow would raise.
    os.environ.update(PREFECT__FLOW_RUN_ID="none of ours", PREFECT_FLOWS_DEFAULT_RETRIES="many")
    return pagemill.run("job.toml")

@flow(name="own-async")
async def from_settings():
    job = {"kind": "correct", "source": "source", "destination": "again", "server": sys.argv[1]}
    return pagemill.run(pagemill.JobSettings(**job))

for outcome in (asyncio.run(from_settings()), from_a_file()):
    print(outcome.exit_code, outcome.chunks.done, "run" in outcome.links)
print(flows.OWN, tasks.OWN, db.OWN)
"""


def reports(destination):
    return list(Path(destination).glob("_pagemill/*/*Z-*.json"))


@pytest.fixture
def project(tmp_path, engine):
    """A user's folder, with a job file and modules named like pagemill's."""
    write_texts(tmp_path / "source", "a.txt", "b.txt")
    for name in ("flows/__init__.py", "tasks.py", "db/__init__.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("OWN = 'own'")
    job = {"kind": "correct", "source": "source", "destination": "out", "server": engine.url}
    (tmp_path / "job.toml").write_text("".join(f'{k} = "{v}"\n' for k, v in job.items()))
    return tmp_path


@pytest.fixture
def python(project, pagemill):
    command = Command(project, sys.executable, PYTHONPATH=project, **pagemill.variables)
    yield command
    command.close()


@pytest.fixture
def in_process(project, pagemill, monkeypatch):
    for name, value in pagemill.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project)


def test_importing_the_package_loads_nothing_else():
    code = (
        "import sys, pagemill; print(*(m for m in sys.modules if m.startswith('pagemill')));"
        "[getattr(pagemill, name) for name in pagemill.__all__];"
        "print(*{'prefect', 'flows', 'tasks', 'db', 'sqlalchemy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "pagemill\n\n"
    assert "run" in dir(package)
    assert not hasattr(package, "absent")


def test_it_runs_in_a_users_sync_and_async_flows_beside_their_modules(python, project, engine):
    ended = python("-c", FLOWS, engine.url)
    assert ended.out.splitlines() == ["0 2 True", "0 2 True", "own own own"]
    assert files_in(project / "out").keys() == files_in(project / "again").keys() >= {"a.txt"}


def test_the_command_works_with_a_users_modules_on_pythonpath(pagemill, project):
    pagemill.variables["PYTHONPATH"] = str(project)
    assert pagemill("status", "--json").json["jobs"] == []


@pytest.mark.slow
def test_a_deployed_run_works_with_a_users_modules_on_pythonpath(pagemill, project, api, job, up):
    pagemill.variables["PYTHONPATH"] = str(project)
    write_texts(job.source, "a.txt")
    pagemill("deploy", job.file)
    up()
    assert api.ending(api.start(job.name))["name"] == "Done"


def test_our_processes_search_pythonpath_last_and_pass_it_on(project):
    (project / "probe.py").write_text(
        "import os, sys, flows, tasks, db\n"
        "print(any(hasattr(m, 'OWN') for m in (flows, tasks, db)))\n"
        "print(os.environ['PYTHONPATH'], *sys.argv[1:])"
    )
    command, env = python_module("probe", "argument"), os.environ | {"PYTHONPATH": "."}
    printed = subprocess.check_output(command, cwd=project, env=env, text=True)
    assert printed == "False\n. argument\n"


async def test_the_outcome_has_all_of_the_json_and_the_log_goes_to_stderr(in_process, capsys):
    outcome = await package.run_async("job.toml", plan_only=True)
    assert (outcome.exit_code, outcome.run.outcome, outcome.documents.pending) == (0, "planned", 2)
    printed = capsys.readouterr()
    assert (printed.out, "pagemill worker" in printed.err) == ("", True)
    (report,) = (json.loads(path.read_bytes()) for path in reports(outcome.destination))
    assert vars(outcome.run).keys() == report["run"].keys()
    assert asdict(outcome.documents) == report["documents"]


def test_wrong_settings_raise(in_process):
    with pytest.raises(package.SettingsError, match="cannot be read"):
        package.run("absent.toml")
    with pytest.raises(package.SettingsError, match="absent does not exist"):
        package.run(package.JobSettings(kind="ocr", source="absent", destination="out"))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_run_drains_when_its_caller_is_interrupted_or_dies(python, project, engine, number):
    write_texts(project / "source", *(f"{n}.txt" for n in range(300)))
    asked = threading.Event()
    engine.fault = lambda body: asked.set()
    with (project / "job.toml").open("a") as file:
        file.write("concurrency = 1\n")
    # A suite that runs in the background hands down an ignored SIGINT.
    heed_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    caller = python.start("-c", f"{heed_ctrl_c}; import pagemill; pagemill.run('job.toml')")
    assert asked.wait(120)
    (child,) = psutil.Process(caller.pid).children()
    caller.send_signal(number)
    ended = python.finish(caller)
    if number == signal.SIGINT:
        assert "KeyboardInterrupt" in ended.err
        assert not child.is_running()
    (report,) = wait_for(lambda: reports(project / "out"))
    assert json.loads(report.read_bytes())["run"]["stopped_by"] == "signal"
