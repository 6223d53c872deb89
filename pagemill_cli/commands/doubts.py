"""The `doubts` command, which lists the pages that are done but may be wrong."""

from typing import Annotated, Any

import typer

from pagemill.runs.summary import command, counted
from pagemill_cli.options import Destination, Json
from pagemill_cli.terminal import console, print_json, say, table

Worst = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="List the N least confident pages instead.")
]


def doubts(
    destination: Destination,
    worst: Worst = None,
    examples: Annotated[int, typer.Option(min=0, help="How many to show of each cause.")] = 10,
    as_json: Json = False,
) -> None:
    """List the pages that are done but may be wrong, by cause.

    Example: pagemill doubts out --worst 20
    """
    from db import counts
    from db import doubts as queries
    from tasks.runtime.workspace import Workspace

    with Workspace() as workspace:
        job, query = workspace.job(destination), workspace.database.run
        pages = query(counts.read, job.id).pages
        if worst:
            found = query(queries.worst, job.id, worst)
        else:
            found = query(queries.groups, job.id, examples)
    if as_json:
        return print_json(found)
    doubtful = counted(pages.doubtful, "doubtful page") if pages.doubtful else "no doubtful page"
    say(f"{job.name} has {doubtful} among {pages.done:,} done.")
    if worst:
        _say_worst(found)
    else:
        _say_groups(found)
    if pages.doubtful:
        place = job.settings.destination
        say(f"\nLook at them: {command('review', place)}")
        say(f"Do them again: {command('backfill', place, '--doubtful')}")
    return None


def _say_groups(groups: list[dict[str, Any]]) -> None:
    for group in groups:
        say(f"\n{group['cause']}: {counted(group['count'], 'page')}", "bold")
        for page in group["examples"]:
            judged = "" if page["confidence"] is None else f" (confidence {_confidence(page)})"
            say(f"  {page['key']}, page {page['page']}{judged}: {page['message']}")
        if (more := group["count"] - len(group["examples"])) > 0:
            say(f"  and {more:,} more", "dim")


def _say_worst(pages: list[dict[str, Any]]) -> None:
    def row(page: dict[str, Any]) -> list[object]:
        causes = ", ".join(dict.fromkeys(doubt["cause"] for doubt in page["doubts"]))
        return [_confidence(page), page["key"], page["page"], page["method"], causes]

    if pages:
        console().print(table(("Confidence", "Key", "Page", "Method", "Doubts"), map(row, pages)))
    else:
        say("No page has a confidence.")


def _confidence(page: dict[str, Any]) -> str:
    return "-" if page["confidence"] is None else f"{page['confidence']:.3f}"
