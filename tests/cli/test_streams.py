"""Closed streams, odd names and flags in the help."""

import os
import subprocess

import pytest
from typer.testing import CliRunner

from pagemill_cli.main import app
from tests.support.mill import PAGEMILL, Command, write_texts


@pytest.fixture
def command(database_url, tmp_path):
    """The command, with no Prefect."""
    command = Command(tmp_path, PAGEMILL_HOME=tmp_path / "home", PAGEMILL_DATABASE_URL=database_url)
    yield command
    command.close()


def test_a_worker_outlives_the_reader_of_its_output(command, mill, engine):
    write_texts(mill.source, "a.txt")
    mill.run("correct", purpose="plan", server=engine.url)
    reading, writing = os.pipe()
    os.close(reading)
    process = command.start("worker", mill.out, "--json", stdout=writing, stderr=writing)
    os.close(writing)
    assert command.finish(process).code == 0
    assert mill.sidecar("a.txt")["status"] == "done"


def test_streams_may_be_closed_from_the_start(command):
    shell = ["sh", "-c", '"$0" status <&- >&-', PAGEMILL]
    ended = subprocess.run(shell, env=os.environ | command.variables, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_explain_finds_a_name_that_is_not_utf8(command, mill, engine):
    name = os.fsdecode(b"caf\xe9.txt")
    (mill.source / name).write_text("Some words to correct.")
    mill.run("correct", server=engine.url)
    assert command("explain", mill.out, name, "--json").json["status"] == "done"


@pytest.mark.parametrize("words", [[], ["ocr"], ["engine"], ["engine", "install"]])
def test_a_flag_shows_no_type_in_the_help(words):
    shown = CliRunner().invoke(app, [*words, "--help"]).output
    assert "--help" in shown
    assert "<bool>" not in shown
