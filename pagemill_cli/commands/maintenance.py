"""The `compact` and `prune` commands."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from pagemill.core.errors import SettingsError
from pagemill.settings.fields import parse_duration
from pagemill_cli.options import Destination, Json
from pagemill_cli.terminal import print_json, say


def compact(
    destination: Destination,
    keep: Annotated[
        str, typer.Option(metavar="DURATION", help="Keep the attempts that are younger than this.")
    ] = "7d",
    as_json: Json = False,
) -> None:
    """Shrink the ledger: drop old attempts, and the text of results that DEST holds.

    Example: pagemill compact out --keep 30d
    """
    from pagemill.storage.job_stores import destination_of
    from tasks import compact as compacting
    from tasks import reconcile
    from tasks.runtime.workspace import Workspace

    try:
        seconds = parse_duration(keep)
    except ValueError as error:
        raise SettingsError(f"--keep: {error}") from None
    assert isinstance(seconds, float)
    with Workspace() as workspace:
        job = workspace.job(destination)
        # What it drops is then only in DEST, so DEST must have it.
        store = destination_of(job.settings, workspace.environment)
        reconcile.verify(workspace.database, store, job)
        dropped = compacting.compact(workspace.database, job.id, seconds)
    if as_json:
        print_json(asdict(dropped))
    else:
        say(
            f"Dropped the text of {dropped.results:,} pages and chunks, {dropped.retired:,} that "
            f"were replaced, and {dropped.attempts:,} attempts. Postgres reuses the space."
        )


def prune(
    destination: Destination,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove without asking.")] = False,
    allow_most: Annotated[
        bool, typer.Option("--allow-most", help="Remove even more than half of the job.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show the results whose source files are gone, and remove them if you agree.

    Example: pagemill prune out --yes
    """
    from pagemill.runs.summary import command, counted
    from pagemill.storage.job_stores import open_stores
    from tasks import prune as pruning
    from tasks import reconcile
    from tasks.runtime.workspace import Workspace

    with Workspace() as workspace:
        job = workspace.job(destination)
        places = open_stores(job.settings, workspace.environment)
        reconcile.verify(workspace.database, places.destination, job)
        orphans = list(pruning.orphans(workspace.database, job, places))
        files = [name for orphan in orphans for name in orphan.files]
        for name in files:
            say(name, stderr=as_json)
        amount = f"{counted(len(files), 'file')} of {counted(len(orphans), 'missing document')}"
        may_ask = sys.stdin.isatty() and not as_json
        if orphans and (yes or may_ask):
            pruning.check(workspace.database, job, places, orphans, allow_most=allow_most)
        agreed = bool(orphans) and (yes or (may_ask and typer.confirm(f"Remove {amount}?")))
        if agreed:
            pruning.remove(workspace.database, job, places, orphans)
    if as_json:
        keys = [orphan.document.key for orphan in orphans]
        print_json({"removed": agreed, "documents": keys, "files": files})
    elif agreed or not orphans:
        say(f"Removed {amount}." if agreed else "Nothing to prune. A run notices deleted files.")
    else:
        again = command("prune", job.settings.destination, "--yes")
        say(f"Nothing was removed. To remove {amount}: {again}")
