"""The process that `pagemill.run` starts: the `run` command, with its settings on stdin."""

import json
import os
import signal
import sys
import threading
import time

from pagemill.settings import JobSettings
from pagemill.settings.loading import validated
from pagemill_cli.commands.jobs import start_job
from pagemill_cli.main import app, main
from pagemill_cli.options import Json


def run_from_stdin(as_json: Json = False) -> None:
    request = json.load(sys.stdin)
    threading.Thread(target=_drain_when_orphaned, args=[request["parent"]], daemon=True).start()
    settings = validated(JobSettings, request["job"])
    start_job(settings, request["plan_only"], request["adopt"], as_json)


def _drain_when_orphaned(parent: int) -> None:
    """Stop the run once the caller has died, so that no GPU is held for nobody."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    app.command()(run_from_stdin)
    main()
