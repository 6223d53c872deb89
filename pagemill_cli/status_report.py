"""Reading the status, and printing it once or again and again."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from rich.console import RenderableType
from rich.live import Live
from rich.text import Text

from db import jobs
from pagemill.core.errors import OutageError
from pagemill.reports.dashboard.address import job_key, known_link, known_review, overview_key
from pagemill.reports.dashboard.facts import worst_first
from pagemill.reports.dashboard.snapshot import Snapshot
from pagemill.reports.dashboard.status_json import brief_json, full_json
from pagemill_cli.status_view import job_view, overview_view
from pagemill_cli.streams import stdout_is_unread
from pagemill_cli.terminal import console, escape_controls, print_json
from tasks.runtime.workspace import Workspace
from tasks.snapshot import take_overview, take_snapshot

LIVE_SECONDS, PLAIN_SECONDS = 2, 10


class StatusReport:
    def __init__(self, workspace: Workspace, destination: str | None) -> None:
        self._workspace, self._destination = workspace, destination

    def print(self) -> None:
        _print(self._view())

    def print_json(self) -> None:
        if self._destination is None:
            every = worst_first(self._workspace.database.run(take_overview))
            records = [brief_json(snapshot, self._links(snapshot)) for snapshot in every]
            print_json({"jobs": records, "links": self._links(None)})
        else:
            snapshot = self._snapshot(self._destination)
            print_json(full_json(snapshot, self._links(snapshot)))

    def print_metrics(self) -> None:
        from pagemill.reports.dashboard.metrics import metrics_text

        workspace, database = self._workspace, self._workspace.database
        chosen = (
            [workspace.job(self._destination)] if self._destination else database.run(jobs.every)
        )
        # As bytes, since the format is UTF-8 whatever cron's locale is.
        text = metrics_text([database.run(take_snapshot, job) for job in chosen])
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()

    def watch(self) -> None:
        # SIGTERM too must give the cursor back, and let go of the embedded Postgres.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            first = self._view()
            if console().is_terminal and not console().is_dumb_terminal:
                with Live(first, console=console(), auto_refresh=False) as live:
                    self._follow(lambda view: live.update(view, refresh=True), LIVE_SECONDS)
            else:
                _print(first)
                self._follow(lambda view: _print(Text(), view), PLAIN_SECONDS)

    def _follow(self, show: Callable[[RenderableType], None], seconds: float) -> None:
        while not stdout_is_unread():
            time.sleep(seconds)
            try:
                show(self._view())
            except OutageError as error:
                show(Text(f"The status is unknown. {escape_controls(error)}", "red"))

    def _view(self) -> RenderableType:
        if self._destination is None:
            return overview_view(self._workspace.database.run(take_overview), self._links(None))
        snapshot = self._snapshot(self._destination)
        review = known_review(self._workspace.environment.home, snapshot.settings.destination)
        return job_view(snapshot, self._links(snapshot), review)

    def _snapshot(self, destination: str) -> Snapshot:
        return self._workspace.database.run(take_snapshot, self._workspace.job(destination))

    def _links(self, job: Snapshot | None) -> dict[str, str]:
        ledger_id = self._workspace.ledger_id
        key = job_key(ledger_id, job.settings.destination) if job else overview_key(ledger_id)
        url = known_link(self._workspace.environment.home, key)
        return {"dashboard": url} if url else {}


def _print(*views: RenderableType) -> None:
    """Print without wrapping lines, so that commands and links can be copied."""
    for view in views:
        for part in getattr(view, "renderables", [view]):
            console().print(part, soft_wrap=isinstance(part, Text))
