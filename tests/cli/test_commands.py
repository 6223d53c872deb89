"""The command as users and their scripts see it."""

import signal
import subprocess
import sys

import pytest
from typer.main import get_command

from pagemill_cli.main import app
from tests.support.mill import Command, failing, wait_for, write_texts
from tests.support.scripted_engine_faults import Hang


def test_every_command_has_an_example():
    commands = get_command(app).commands
    for name, command in commands.items():
        assert f"Example: pagemill {name}" in command.help


def test_help_imports_nothing_heavy():
    heavy = "{'prefect', 'sqlalchemy', 'boto3', 'aiohttp', 'pymupdf', 'numpy', 'pyarrow'}"
    code = f"import sys, pagemill_cli.main; print(*{heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["ocr", "absent", "out"], "absent does not exist"),
        (
            ["ocr", ".", "../out", "--time-budget", "soon"],
            "--time-budget: 'soon' is not a duration",
        ),
        (["correct", ".", "../out"], "needs a model"),
        (["generate", ".", "../out", "--engine", "vllm"], "add --model"),
        (["ocr", "job.toml", "out"], "use: pagemill run job.toml"),
        (["run", "absent.toml"], "absent.toml cannot be read"),
    ],
)
def test_a_mistake_gets_one_message_and_starts_nothing(tmp_path, args, message):
    ended = Command(tmp_path, PAGEMILL_HOME=tmp_path / "home")(*args, "--json", expect=2)
    assert message in ended.err
    assert len(ended.err.splitlines()) == 1
    assert message in ended.json["error"]
    assert not (tmp_path / "home").exists()


def test_a_wrong_flag_is_json_too(tmp_path):
    ended = Command(tmp_path)("ocr", "a", "b", "--json", "--time-budgt", "1h", expect=2)
    assert "--time-budget" in ended.json["error"]


def test_a_failure_is_found_explained_and_mended(pagemill, mill, engine):
    write_texts(mill.source, "good.txt", "bad [red]\x1b.txt", "gone.txt")
    engine.fault = failing("bad")
    job = ("correct", "source", "out", "--server", engine.url, "--max-attempts", 1)
    first = pagemill(*job, "--json", expect=3)
    assert (
        first.json["documents"] | {"done": 2, "failed": 1, "pending": 0} == first.json["documents"]
    )
    assert first.json["run"]["chunks_done"] == 2
    assert "bad [red]\\x1b.txt" in first.err

    assert "pagemill retry" in pagemill("failures", "out").out
    [unit] = pagemill("explain", "out", "bad [red]\x1b.txt", "--json").json["units"]
    assert (unit["status"], len(unit["attempts"])) == ("failed", 1)
    assert "correction: done" in pagemill("explain", "out", "good.txt").out
    assert "Did you mean good.txt?" in pagemill("explain", "out", "good", expect=2).err
    assert pagemill("dismiss", "out", "--json").json["documents"]["dismissed"] == 1
    engine.fault = None
    assert "3 done" in pagemill("retry", "out", "--key", "bad*").out
    assert pagemill("backfill", "out", "--include", "g*", "--dry-run", "--json").json["chunks"] == 2
    assert pagemill("compact", "out", "--json").json["results"] == 3

    (mill.source / "gone.txt").unlink()
    mill.run("correct", server=engine.url)
    assert "gone.txt.json" in pagemill("prune", "out").out
    assert (mill.out / "gone.txt").exists()
    pagemill("prune", "out", "--yes")
    assert not (mill.out / "gone.txt").exists()


def test_doctor_names_what_is_wrong_with_a_job(pagemill, mill, engine, tmp_path):
    job = f'kind = "correct"\ndestination = "out"\nserver = "{engine.url}"\nsource = '
    (tmp_path / "job.toml").write_text(job + '"source"')
    assert pagemill("doctor", "job.toml", "--json").json["ok"]
    (tmp_path / "job.toml").write_text(job + '"absent"')
    checks = pagemill("doctor", "job.toml", "--json", expect=1).json["checks"]
    assert [check["name"] for check in checks if check["ok"] is False] == ["source"]
    assert not mill.out.exists() or not any(mill.out.iterdir())


def test_chat_reads_lines_until_stop(pagemill, engine):
    process = pagemill.start("chat", "--server", engine.url, stdin=subprocess.PIPE)
    ended = pagemill.finish(process, text="Hello there\nstop\nNever sent\n")
    assert (ended.code, ended.out.strip(), engine.count) == (0, "Hello there", 1)


def test_sigterm_drains_and_exits_4(pagemill, mill, engine):
    write_texts(mill.source, *(f"{n}.txt" for n in range(10)))
    engine.delay = 2
    process = pagemill.start(
        "correct", "source", "out", "--server", engine.url, "--concurrency", 2, "--json"
    )
    wait_for(lambda: engine.running == 2)
    process.terminate()
    ended = pagemill.finish(process)
    assert (ended.code, ended.json["documents"]["done"]) == (4, engine.count)


def test_a_second_ctrl_c_leaves_at_once(pagemill, mill, engine):
    write_texts(mill.source, "a.txt")
    mill.run("correct", server=engine.url, purpose="plan")
    engine.fault = lambda body: Hang()
    process = pagemill.start("worker", "out")
    wait_for(lambda: engine.running)
    process.send_signal(signal.SIGINT)
    wait_for(lambda: "Stopping" in process.stderr.readline())
    wait_for(lambda: process.send_signal(signal.SIGINT) or process.poll())
    ended = pagemill.finish(process)
    assert (ended.code, "Left at once" in ended.err) == (4, True)
