"""The `explain` command, which shows one document's history."""

from typing import Annotated, Any

import typer

from pagemill_cli.options import Destination, Json
from pagemill_cli.terminal import console, print_json, say, say_pairs, table

_HEADINGS = ("Unit", "Status", "Method", "Attempt", "When", "Worker", "Tokens", "Seconds", "")


def explain(
    destination: Destination,
    key: Annotated[str, typer.Argument(metavar="KEY", help="The file's path below SOURCE.")],
    as_json: Json = False,
) -> None:
    """Show what happened to each page or chunk of one document.

    Example: pagemill explain out letters/1887.pdf
    """
    from db import history
    from tasks.runtime.workspace import Workspace, as_key

    with Workspace() as workspace:
        job = workspace.job(destination)
        key = as_key(job, key)
        found = workspace.database.run(history.find, job.id, key)
        if found is None:
            raise workspace.no_document(job, key)
    if as_json:
        print_json(found)
    else:
        _say_history(found, job.recipe)


def _say_history(document: dict[str, Any], recipe: str) -> None:
    from pagemill.runs.failures import place

    say(f"{document['key']}: {document['status']}", "bold")
    if document["recipe"]:
        say_pairs({"Recipe": document["recipe"] + (document["recipe"] != recipe) * " (outdated)"})
    if parts := document["parts"]:
        say_pairs({"Parts": f"{len(parts):,}; explain takes one too, such as {parts[0]['key']}"})
    if units := document["units"]:
        console().print(table(_HEADINGS, (row for unit in units for row in _rows(unit))))
    for unit in units:
        for doubt in unit["doubts"]:
            say(f"page {unit['number']} is doubtful: {doubt['cause']}: {doubt['message']}")
    for failure in document["failures"]:
        say(f"{place(failure)}: {failure['cause']}: {failure['message']}")


def _rows(unit: dict[str, Any]) -> list[list[object]]:
    name = f"{unit['kind']} {unit['number']}" + (f".{unit['index']}" if unit["index"] else "")
    confidence = "" if unit["confidence"] is None else f", confidence {unit['confidence']:.3f}"
    head: list[object] = [name, unit["status"] + confidence, unit["method"] or ""]
    attempts = [
        [
            f"{attempt['stage']}: {attempt['cause'] or attempt['outcome']}",
            f"{attempt['ended_at'].astimezone():%Y-%m-%d %H:%M:%S}",
            f"{attempt['host']} #{attempt['worker']}",
            attempt["prompt_tokens"] + attempt["completion_tokens"],
            f"{attempt['seconds']:.1f}",
            attempt["message"] or "",
        ]
        for attempt in unit["attempts"]
    ]
    return [(["", "", ""] if n else head) + attempt for n, attempt in enumerate(attempts)] or [head]
