"""`engine install` and `engine fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from pagemill_cli.options import Json
from pagemill_cli.terminal import print_json, say

app = typer.Typer(
    name="engine",
    help="Install an engine, or download a model.\n\nExample: pagemill engine install vllm",
    no_args_is_help=True,
)


@app.command()
def install(
    name: Annotated[str, typer.Argument(metavar="vllm|sglang")], as_json: Json = False
) -> None:
    """Make a pinned environment for an engine under PAGEMILL_HOME. --engine then finds it.

    Example: pagemill engine install vllm
    """
    from pagemill.engines import install as installing
    from pagemill.environment import Environment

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
    from pagemill.engines import install as installing
    from pagemill.environment import Environment

    name = "--".join([*model.replace(":", "/").split("/"), *([revision] if revision else [])])
    folder = installing.fetch(model, revision, to or Environment().home / "models" / name)
    if as_json:
        print_json({"model_path": str(folder)})
    else:
        say(f"Fetched. Use it with --model {model} --model-path {folder}")
