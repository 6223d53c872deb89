"""Driving pagemill in tests: in this process without Prefect, or as the command that users run."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from db import counts
from flows.launch import run_untracked
from pagemill.settings import JobSettings
from tasks.runtime.request import RunControl, RunRequest
from tests.support.scripted_engine import last_text
from tests.support.scripted_engine_faults import Status

PAGEMILL = str(Path(sys.executable).with_name("pagemill"))


def wait_for(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return value


def files_in(folder):
    """The results in a destination, by name."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    found = {str(path.relative_to(folder)): path for path in paths}
    return {name: path.read_bytes() for name, path in found.items() if "_pagemill/" not in name}


def read_lines(*paths):
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


class Mill:
    """One job, from `source` to `out`, run in this process."""

    def __init__(self, workspace, folder):
        self.workspace = workspace
        self.source, self.out = folder / "source", folder / "out"
        self.source.mkdir()

    def settings(self, kind, **settings):
        usual = {"source": str(self.source), "destination": str(self.out)}
        if kind == "ocr":  # A scripted reply has nothing to do with the page, and would be doubted.
            usual["verify"] = "off"
        return JobSettings(kind=kind, **(usual | settings))

    def run(self, kind, *, purpose="run", adopt=False, control=None, **settings):
        request = RunRequest(purpose, self.settings(kind, **settings), adopt=adopt)
        return run_untracked(self.workspace, request, control or RunControl())

    def resume(self, purpose, choice=None, *, control=None, **overrides):
        request = RunRequest(purpose, str(self.out), overrides, choice=choice)
        return run_untracked(self.workspace, request, control or RunControl())

    @property
    def job(self):
        return self.workspace.job(str(self.out))

    def query(self, function, *args, **kwargs):
        """One of the ledger's queries that take a job's id first."""
        return self.workspace.database.run(function, self.job.id, *args, **kwargs)

    def counts(self):
        return self.query(counts.read)

    def sidecar(self, key):
        return json.loads((self.out / f"{key}.json").read_bytes())

    def records(self, key):
        return read_lines(*sorted((self.out / key).glob("part-*.jsonl")))

    def changes(self):
        return read_lines(*sorted((self.out / "_pagemill" / "changes").glob("*.jsonl")))


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Command:
    """The installed `pagemill`, with these variables. It checks a server's replies only if told."""

    def __init__(self, folder, executable=PAGEMILL, **variables):
        self.folder, self.executable = folder, executable
        self.variables = {name: str(value) for name, value in variables.items()}
        self._started = []

    def start(self, *args, **popen):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        reads_with_server = args[:1] == ("ocr",) and "--server" in args
        if reads_with_server and self.executable == PAGEMILL and "--verify" not in args:
            args = (*args, "--verify", "off")
        process = subprocess.Popen(
            [self.executable, *map(str, args)],
            cwd=self.folder,
            env=os.environ | self.variables,
            text=True,
            **(streams | popen),
        )
        self._started.append(process)
        return process

    def finish(self, process, seconds=240, text=None):
        out, err = process.communicate(text, timeout=seconds)
        return Ended(process.returncode, out, err)

    def __call__(self, *args, expect=0, seconds=240):
        ended = self.finish(self.start(*args), seconds)
        assert ended.code == expect, f"exit {ended.code}\n{ended.out}\n{ended.err}"
        assert "Traceback" not in ended.err, ended.err
        return ended

    def close(self):
        for process in self._started:
            if process.returncode is None:
                process.kill()
                process.communicate()


def write_texts(folder, *names):
    """Text files of one chunk each, which say their names."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text_of(name))


def text_of(name):
    return f"These are the words of {name}."


def numbered_records(count):
    return [{"id": n, "text": f"This is record number {n}."} for n in range(count)]


def asked(engine, words=""):
    """The texts that the engine was asked about and that hold these words. Forgets them all."""
    texts = [last_text(body) for body in engine.requests]
    engine.requests.clear()
    return [text for text in texts if words in text]


def failing(words, fault=None):
    """A script for the engine that fails the requests which hold these words."""
    return lambda body: (fault or Status(400)) if words in last_text(body) else None
