"""What the commands that read DEST without a ledger share."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pagemill.core.errors import PagemillError
from pagemill.settings.job import StorageAccess
from pagemill_cli.options import Panel
from pagemill_cli.terminal import say

if TYPE_CHECKING:
    from pagemill.reading import Results

_ACCESS_FIELDS = ("destination_profile", "destination_role", "destination_endpoint")
_EXAMPLES_SHOWN = 5

ACCESS = Panel("S3", StorageAccess, without=StorageAccess.model_fields.keys() - set(_ACCESS_FIELDS))
MovedSource = Annotated[
    str | None,
    typer.Option("--source", metavar="PATH", help="Where the job's SOURCE is, if it has moved."),
]


def open_results(destination: str, options: dict[str, Any], source: str | None) -> "Results":
    from pagemill.reading import Results
    from pagemill.storage import Access

    access = [options[name] for name in _ACCESS_FIELDS]
    if destination.startswith("s3://") and not any(access):
        access = _access_from_ledger(destination) or access
    return Results(destination, Access(*access), source)


def _access_from_ledger(destination: str) -> list[str | None] | None:
    """Return the job's profile, role and endpoint for DEST, if a ledger here knows it."""
    from tasks.runtime.workspace import Workspace

    with suppress(PagemillError), Workspace() as workspace:
        if workspace.environment.database_url or workspace.environment.home.exists():
            return [getattr(workspace.job(destination).settings, name) for name in _ACCESS_FIELDS]
    return None


def say_left_out(left_out: dict[str, dict[str, Any]], where: str = "") -> None:
    for note in left_out.values():
        say(f"\n{where}{note['count']:,} {note['meaning']}", "yellow", stderr=True)
        for name in note["examples"][:_EXAMPLES_SHOWN]:
            say(f"  {name}", stderr=True)
        if len(note["examples"]) > _EXAMPLES_SHOWN:
            say("  and more; --json names up to 100", "dim", stderr=True)


def exit_on_damage(*read: "Results") -> None:
    """Exit with 3 if any result that was read is damaged."""
    if any(results.left_out.has_damage for results in read):
        raise typer.Exit(3)
