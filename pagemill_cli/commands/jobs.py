"""The commands that run a job: `ocr`, `correct`, `generate`, `run` and `worker`."""

import shlex
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from pagemill.core.errors import SettingsError
from pagemill.settings import JobSettings, job, model
from pagemill.settings.loading import overridden, read_job_file, validated
from pagemill.settings.overrides import Overrides
from pagemill_cli.options import Destination, Json, Panel, json_schema, with_options

Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A file, a folder or s3://bucket/prefix.")
]
Target = Annotated[str, typer.Argument(metavar="DEST", help="A folder or s3://bucket/prefix.")]
Name = Annotated[
    str | None, typer.Option(help="What the job is called. Default: DEST's last part.")
]
PlanOnly = Annotated[
    bool, typer.Option("--plan-only", help="Register and plan the job, for workers to run.")
]
Adopt = Annotated[
    bool, typer.Option("--adopt", help="Take over a DEST of another ledger or another age.")
]

MODEL = Panel("Model", model.PromptSettings)
SERVER = Panel("Server", model.ServerSettings)
ENGINE = Panel("Engine to start", model.LaunchSettings)
THIS_RUN = Panel("For this run, in place of the job's settings", Overrides)
_SHARED = (
    MODEL,
    SERVER,
    ENGINE,
    Panel("Which files", job.Selection),
    Panel("Limits", job.Budgets),
    Panel("S3", job.StorageAccess),
)
_OCR = (
    Panel("Reading", job.OcrSettings, without=["second_model", "correction"]),
    Panel("Reading", model.VisionSettings, without=["profile"]),
)
_CORRECT = (Panel("Correction", model.CorrectionSettings), Panel("Records", job.RecordSettings))
_GENERATE = (Panel("Generation", job.GenerationSettings),)
_EVERY = (*_OCR, *_CORRECT, *_GENERATE, *_SHARED)


@with_options(*_OCR, *_SHARED)
def ocr(
    source: Source,
    destination: Target,
    name: Name = None,
    plan_only: PlanOnly = False,
    adopt: Adopt = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Read PDFs and images into Markdown.

    With neither --engine nor --server, the built-in reader does it on the CPU.

    Example: pagemill ocr s3://corpus/scans s3://corpus/text --engine vllm
    """
    start_job(_settings("ocr", source, destination, name, options), plan_only, adopt, as_json)


@with_options(*_CORRECT, *_SHARED)
def correct(
    source: Source,
    destination: Target,
    name: Name = None,
    plan_only: PlanOnly = False,
    adopt: Adopt = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Repair noisy OCR text, in text files and record files.

    Example: pagemill correct books.jsonl.gz out --server http://127.0.0.1:8000
    """
    start_job(_settings("correct", source, destination, name, options), plan_only, adopt, as_json)


@with_options(*_GENERATE, _CORRECT[1], *_SHARED)
def generate(
    source: Source,
    destination: Target,
    name: Name = None,
    plan_only: PlanOnly = False,
    adopt: Adopt = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Answer the prompts and conversations in record files.

    Example: pagemill generate prompts.jsonl out --engine vllm --model Qwen/Qwen3-8B
    """
    start_job(_settings("generate", source, destination, name, options), plan_only, adopt, as_json)


@with_options(*_EVERY)
def run(
    job_file: Annotated[Path, typer.Argument(metavar="JOB.toml", help="The job's settings.")],
    plan_only: PlanOnly = False,
    adopt: Adopt = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run the job that a file describes. Options win over the file.

    Example: pagemill run archive.toml --time-budget 6h
    """
    start_job(overridden(read_job_file(job_file), _given(options)), plan_only, adopt, as_json)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for panel in _EVERY for name, value in panel.take(options).items()}
    if "json_schema" in given:
        given["json_schema"] = json_schema(given["json_schema"])
    return given


def _settings(
    kind: str, source: str, destination: str, name: str | None, options: dict[str, Any]
) -> JobSettings:
    if source.endswith(".toml"):
        raise SettingsError(
            f"{source} is a job file; use: {shlex.join(['pagemill', 'run', source])}"
        )
    identity = {"kind": kind, "source": source, "destination": destination, "name": name}
    return validated(JobSettings, identity | _given(options))


def start_job(settings: JobSettings, plan_only: bool, adopt: bool, as_json: bool) -> NoReturn:
    from pagemill_cli.running import run_and_exit
    from tasks.runtime.request import RunRequest

    run_and_exit(RunRequest("plan" if plan_only else "run", settings, adopt=adopt), as_json)


@with_options(THIS_RUN)
def worker(destination: Destination, as_json: Json = False, **options: Any) -> None:
    """Work on a job until nothing is left. Any number can share it, and none needs Prefect.

    In a Slurm job it ends before its allocation does.

    Example: pagemill worker s3://corpus/text --gpus 0
    """
    from pagemill_cli.running import run_and_exit
    from tasks.runtime.request import RunRequest

    run_and_exit(RunRequest("worker", destination, THIS_RUN.take(options)), as_json)
