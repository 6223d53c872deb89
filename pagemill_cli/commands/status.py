"""The `status` command."""

from typing import Annotated

import typer

from pagemill_cli.options import Json


def status(
    destination: Annotated[
        str | None, typer.Argument(metavar="[DEST]", help="Default: every job in the ledger.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep it current, until Ctrl-C.")
    ] = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print metrics for the textfile collector.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show a job's health, progress, failures, workers and cost.

    Example: pagemill status s3://corpus/text --watch
    """
    from pagemill.core.errors import SettingsError
    from pagemill_cli.status_report import StatusReport
    from tasks.runtime.workspace import Workspace

    if watch and as_json:
        raise SettingsError("--json prints one value, and --watch never ends. Leave one out.")
    if prometheus and (watch or as_json):
        raise SettingsError("--prometheus prints metrics once. Leave out --watch and --json.")
    with Workspace() as workspace:
        report = StatusReport(workspace, destination)
        if prometheus:
            report.print_metrics()
        elif as_json:
            report.print_json()
        elif watch:
            report.watch()
        else:
            report.print()
