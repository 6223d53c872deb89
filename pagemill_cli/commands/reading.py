"""What the commands that read DEST without a ledger share."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from pagemill.settings.job import StorageAccess
from pagemill_cli.options import Panel
from pagemill_cli.terminal import say

if TYPE_CHECKING:
    from pagemill.results import Results

_REACH = ("destination_profile", "destination_role", "destination_endpoint")
_NAMED = 5

ACCESS = Panel("S3", StorageAccess, without=StorageAccess.model_fields.keys() - set(_REACH))
MovedSource = Annotated[
    str | None,
    typer.Option("--source", metavar="PATH", help="Where the job's SOURCE is, if it has moved."),
]


def open_results(destination: str, options: dict[str, Any], source: str | None) -> "Results":
    from pagemill.results import Results
    from pagemill.storage import Access

    return Results(destination, Access(*(options[name] for name in _REACH)), source)


def say_left_out(left_out: dict[str, dict[str, Any]], where: str = "") -> None:
    for note in left_out.values():
        say(f"\n{where}{note['count']:,} {note['meaning']}", "yellow", stderr=True)
        for name in note["examples"][:_NAMED]:
            say(f"  {name}", stderr=True)
        if len(note["examples"]) > _NAMED:
            say("  and more; --json names up to 100", "dim", stderr=True)


def exit_on_damage(*read: "Results") -> None:
    if any(results.left_out.has_damage for results in read):
        raise typer.Exit(3)
