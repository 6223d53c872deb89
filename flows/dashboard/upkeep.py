"""Dashboards outside a run. Unlike a run's, these calls raise when Prefect fails."""

import asyncio

from db.connection import Database
from flows.dashboard.publisher import Board
from pagemill.settings import JobSettings


async def dashboard_url(database: Database, settings: JobSettings) -> str:
    """The job's stable link. Its dashboard is created if need be, even before its first run."""
    return await _board(database).link(settings.destination)


async def refresh_dashboards(database: Database) -> None:
    """Show what no run has shown, such as a crash, a missed night or a dismissal."""
    await _board(database).sweep()


def _board(database: Database) -> Board:
    return Board(lambda query: asyncio.to_thread(lambda: database.run(query)))
