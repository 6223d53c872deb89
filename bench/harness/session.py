"""What the measurements share: the options, a scratch folder, and a pagemill that is set up."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from bench.harness import corpora
from bench.harness.figure import require
from bench.harness.meter import Meter
from tests.support.mill import PAGEMILL
from tests.support.scripted_engine import MODEL
from tests.support.scripted_engine_process import EngineProcess

REPLIES = Path(__file__).with_name("replies.py")
OFFLINE = {
    "AWS_ACCESS_KEY_ID": "bench",
    "AWS_SECRET_ACCESS_KEY": "bench",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
OLMOCR_PROFILE = ("--model-profile", "olmocr")
NO_TEXT_LAYER = ("--text-layer", "never")


def scripted_engine(script=REPLIES, **options):
    return EngineProcess(script=script, **options)


def attached(engine):
    return "--server", engine.url, "--model", MODEL


@contextmanager
def asked_once_each(engine, corpus):
    """No unit may be reused, dropped or tried twice."""
    before = engine.stats()["count"]
    yield
    asked = engine.stats()["count"] - before
    require(asked == corpus.units, f"the engine saw {asked} requests for {corpus.units} units")


def wait_until(condition, *commands, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        require_running(*commands)
        require(time.monotonic() < deadline, f"still waiting after {seconds} s")
        time.sleep(0.1)


def require_running(*commands):
    for command in commands:
        if not command.running:
            command.finish(0)
            require(False, "the work ran out before the measurement ended")


class Session:
    def __init__(self, options, scratch, executable=PAGEMILL):
        self.options, self._scratch, self._executable = options, scratch, executable
        self._is_set_up = False
        ours = ("PAGEMILL_", "PREFECT_", "AWS_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        self.environment |= OFFLINE | {"PAGEMILL_HOME": str(scratch / "home")}

    @cached_property
    def baselines(self):
        """A session for each other version of pagemill that is to be measured, by a name."""
        return {
            f"baseline {number}": Session(self.options, self.new_folder(), path.absolute())
            for number, path in enumerate(self.options.baseline, 1)
        }

    @cached_property
    def _verifies(self):
        return "--verify" in self.call("ocr", "--help")

    def scaled(self, size, least=1):
        return max(least, round(size * self.options.scale))

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def call(self, *arguments):
        """Run pagemill with no meter, and give its output."""
        command = [self._executable, *map(str, arguments)]
        ended = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        require(not ended.returncode, f"pagemill {arguments[0]} failed:\n{ended.stderr[-2000:]}")
        return ended.stdout

    def meter(self, memory=False):
        """The first run in a home also makes the ledger, so an unmeasured one goes ahead."""
        if not self._is_set_up:
            _ = self._verifies  # Asking takes time too.
            with Meter() as meter:
                self.start(meter, "ocr", corpora.book(1).folder, self.new_folder()).finish(0)
            self._is_set_up = True
        return Meter(memory)

    def start(self, meter, *arguments, environment=None):
        # A scripted reply has nothing to do with the page, so it would be asked for again.
        if arguments[0] == "ocr" and MODEL in arguments and "--verify" not in arguments:
            arguments += ("--verify", "off") if self._verifies else ()
        command = [self._executable, *arguments, "--json"]
        return meter.start(command, env=environment or self.environment)

    def run(self, kind, corpus, *flags, destination=None, memory=False):
        """A new job, from nothing running to its end, and its usage."""
        with self.meter(memory) as meter:
            places = corpus.folder, destination or self.new_folder()
            report = json.loads(self.start(meter, kind, *places, *flags).finish(0))
        done = report["pages" if kind == "ocr" else "chunks"]["done"]
        require(done == corpus.units, f"pagemill did {done} of {corpus.units} units")
        return meter.usage

    def run_on(self, engine, kind, corpus, *flags, **options):
        with asked_once_each(engine, corpus):
            return self.run(kind, corpus, *attached(engine), *flags, **options)

    @contextmanager
    def up(self):
        try:
            self.call("up")
            yield
        finally:
            self.call("down")
