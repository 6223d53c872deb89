"""The `engine install`, `engine fetch` and `engine test` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pagemill.core.errors import SettingsError
from pagemill.settings import JobSettings, model
from pagemill.settings.fields import parse_duration
from pagemill.settings.loading import overridden, read_job_file, validated
from pagemill_cli.commands.jobs import ENGINE, MODEL, SERVER
from pagemill_cli.options import Json, Panel, with_options
from pagemill_cli.terminal import print_json, say, say_pairs

_TESTED = (MODEL, Panel("Model", model.VisionSettings, without=["profile"]), SERVER, ENGINE)

app = typer.Typer(
    name="engine",
    help="Install or test an engine, or fetch a model.\n\nExample: pagemill engine install vllm",
    no_args_is_help=True,
)


@app.command()
def install(
    name: Annotated[str, typer.Argument(metavar="vllm|sglang")], as_json: Json = False
) -> None:
    """Make a pinned environment for an engine under PAGEMILL_HOME. --engine then finds it.

    Example: pagemill engine install vllm
    """
    from pagemill.core.environment import Environment
    from pagemill.engines.launch import install as installing

    executable = installing.install(name, Environment().home)
    if as_json:
        print_json({"engine_path": str(executable)})
    else:
        say(f"Installed {executable}. Use it with --engine {name}.")


@app.command()
def fetch(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Its name on Hugging Face.")],
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit.")] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: a folder under PAGEMILL_HOME.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Download a model's weights, for machines that have no internet.

    Example: pagemill engine fetch baidu/Unlimited-OCR --to /shared/models/unlimited-ocr
    """
    from pagemill.core.environment import Environment
    from pagemill.engines.launch import install as installing

    name = "--".join([*model.replace(":", "/").split("/"), *([revision] if revision else [])])
    folder = installing.fetch(model, revision, to or Environment().home / "models" / name)
    if as_json:
        print_json({"model_path": str(folder)})
    else:
        say(f"Fetched. Use it with --model {model} --model-path {folder}")


@app.command()
@with_options(*_TESTED)
def test(
    job_file: Annotated[
        Path | None, typer.Argument(metavar="[JOB.toml]", help="Test this job's models.")
    ] = None,
    duration: Annotated[
        str, typer.Option("--duration", metavar="DURATION", help="How long to measure the speed.")
    ] = "60s",
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Send at most this many. Default: 300 for a copy."),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Have a model read pages whose text is known, and report its errors and its speed.

    It needs no database and no corpus. It exits 3 if the text is wrong.

    Example: pagemill engine test --engine vllm
    """
    import asyncio

    from pagemill.core.environment import Environment
    from tasks.engine_test import try_models

    given = {name: value for panel in _TESTED for name, value in panel.take(options).items()}
    if job_file:
        settings = overridden(read_job_file(job_file), given)
    else:
        settings = validated(
            JobSettings, {"kind": "ocr", "source": "-", "destination": "-"} | given
        )
    try:
        seconds = float(str(parse_duration(duration)))
    except ValueError as error:
        raise SettingsError(f"--duration: {error}") from None
    reports = asyncio.run(try_models(settings, Environment(), seconds, samples))
    for report in reports:
        say_pairs(report.lines(), stderr=as_json)
        verdict = f"Failed: {report.problem}." if report.problem else "Passed."
        say(verdict, "bold red" if report.problem else "bold green", stderr=as_json)
    ok = not any(report.problem for report in reports)
    if as_json:
        print_json({"ok": ok, "stages": [report.as_json() for report in reports]})
    raise typer.Exit(0 if ok else 3)
