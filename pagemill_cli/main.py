"""The `pagemill` command."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from pagemill.core.errors import OutageError, PagemillError
from pagemill_cli.commands import (
    amendments,
    backfill,
    chat,
    deploy,
    doctor,
    doubts,
    engine,
    explain,
    export,
    failures,
    jobs,
    maintenance,
    review,
    score,
    services,
    status,
)
from pagemill_cli.streams import protect_streams
from pagemill_cli.terminal import print_json, say_error, show_logs


def _without_flag_types(parameters: list[Any]) -> list[Any]:
    """Hide the "<bool>" that Typer shows beside each flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


app = typer.Typer(
    cls=_Group,
    help="Turn a corpus into clean text with open models, and account for every page.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

_GROUPS: dict[str, list[Callable[..., None]]] = {
    "Run": [jobs.ocr, jobs.correct, jobs.generate, jobs.run],
    "Watch": [status.status, failures.failures, doubts.doubts, explain.explain],
    "Mend": [
        failures.retry,
        failures.dismiss,
        backfill.backfill,
        maintenance.compact,
        maintenance.prune,
        amendments.edit,
        amendments.withdraw,
    ],
    "Operate": [
        services.up,
        services.down,
        deploy.deploy,
        jobs.worker,
        services.migrate,
        doctor.doctor,
    ],
    "Use": [score.score, review.review, export.export, chat.chat],
}
for _title, _commands in _GROUPS.items():
    for _command in _commands:
        app.command(rich_help_panel=_title)(_command)
app.add_typer(engine.app, cls=_Group, rich_help_panel="Operate")
for _registered in (*app.registered_commands, *engine.app.registered_commands):
    _registered.cls = _Command


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pagemill {version('pagemill')}")
        raise typer.Exit


@app.callback()
def _start(
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log details too.")] = False,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    show_logs(verbose)


def _print_usage_error(error: Exception) -> None:
    """Print a usage error as JSON. A run that itself exits with 2 has printed its own."""
    if not isinstance(error, typer.Exit):
        message = getattr(error, "format_message", error.__str__)()
        print_json({"error": message, "exit_code": 2})


def _report(error: PagemillError) -> int:
    say_error(error)
    if "--json" in sys.argv:
        with suppress(OSError):
            print_json({"error": str(error), "exit_code": error.exit_code})
    return error.exit_code


def main() -> NoReturn:
    """Run the command, report pagemill's errors without a traceback, and exit."""
    protect_streams()
    code = 0
    try:
        app()
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else 1
        if code == 2 and "--json" in sys.argv and isinstance(ending.__context__, Exception):
            _print_usage_error(ending.__context__)
    except PagemillError as error:
        code = _report(error)
    except OSError as error:
        from pagemill.services.files import is_disk_full

        if not is_disk_full(error):
            raise
        place = f" ({error.filename})" if error.filename else ""
        code = _report(OutageError(f"A disk is full{place}. Free some space and run again."))
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Not sys.exit, which would wait for threads that are stuck on a server that is away.
    os._exit(code)
