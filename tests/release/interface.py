"""Lists what users' programs can depend on, as sorted lines.

`released.json` holds these lists as the release gave them. Add to it at a release, and never
remove a line.
"""

import inspect
import json
import pkgutil
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

from tests.support.documents import text_pdf
from tests.support.mill import failing, write_texts

RELEASED = Path(__file__).with_name("released.json")

FLOWS = [
    "flows.jobs.run_job",
    "flows.jobs.retry",
    "flows.jobs.backfill",
    "flows.jobs.dismiss",
    "flows.fleet.worker.work",
]
PARAMETER_CLASSES = [
    "pagemill.settings.JobSettings",
    "pagemill.settings.job.JobSettings",
    "pagemill.settings.model.ModelSettings",
    "pagemill.settings.model.CorrectionStage",
    "pagemill.settings.choices.BackfillChoice",
    "pagemill.settings.choices.FailureChoice",
    "pagemill.settings.overrides.Overrides",
]


def commands():
    """Each command, the place of each argument, and each flag with whether it takes a value."""
    from pagemill_cli.main import app

    def walk(path, command):
        yield path
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield from (f"{path} <argument {n}>" for n, _ in enumerate(arguments, 1))
        for option in (p for p in command.params if p.param_type_name == "option"):
            value = "" if option.is_flag else " VALUE"
            yield from (f"{path} {name}{value}" for name in option.opts + option.secondary_opts)
        for name, below in getattr(command, "commands", {}).items():
            yield from walk(f"{path} {name}", below)

    return sorted(walk("pagemill", get_command(app)))


def settings():
    """Each field of the classes that job files and flows fill, with its default."""
    return sorted(
        f"{path}.{name} = {_default(field)}"
        for path in PARAMETER_CLASSES
        for name, field in pkgutil.resolve_name(path).model_fields.items()
    )


def _default(field):
    return "required" if field.is_required() else repr(field.get_default(call_default_factory=True))


def flows():
    """Each flow's entry point and name, and its parameters with their places and types."""
    lines = []
    for path in FLOWS:
        flow = pkgutil.resolve_name(path)
        lines.append(f"{path} is {flow.name}")
        for place, parameter in enumerate(inspect.signature(flow.fn).parameters.values(), 1):
            kind = parameter.annotation
            is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
            name = f"{kind.__module__}.{kind.__name__}" if is_model else kind
            lines.append(f"{path} {place} {parameter.name}: {name}")
    return sorted(lines)


def json_keys(pagemill, engine):
    """The keys that commands print under --json, and those of results, on two small jobs."""
    folder, lines = pagemill.folder, set()

    def note(name, *args, expect=0):
        lines.update(_paths(name, pagemill(*args, "--json", expect=expect).json))

    write_texts(folder / "texts", "good.txt", "bad.txt", "gone.txt")
    (folder / "texts/records.jsonl").write_text('{"id": 1, "text": "One record of text."}\n')
    write_texts(folder / "truth", "good.txt")
    text_pdf(folder / "pdfs/a.pdf", ["A page with a sound text layer, which needs no OCR. " * 9])
    engine.fault = failing("bad")
    job = ("correct", "texts", "out", "--server", engine.url, "--max-attempts", 1)
    note("correct", *job, expect=3)
    note("ocr", "ocr", "pdfs", "read")
    note("status", "status")
    note("status DEST", "status", "out")
    note("failures", "failures", "out")
    note("explain", "explain", "out", "bad.txt")
    note("dismiss", "dismiss", "out")
    note("backfill --dry-run", "backfill", "out", "--include", "g*", "--dry-run")
    note("score", "score", "out", "--truth", "truth")
    note("review", "review", "read")
    note("export", "export", "read", "exported", "--format", "dolma")
    note("compact", "compact", "out")
    note("prune", "prune", "out")
    note("migrate", "migrate")
    note("doctor", "doctor")
    note("error", "status", "out", "--no-such-flag", expect=2)
    for name in ("read/a.pdf.json", "out/bad.txt.json", "out/records.jsonl.json"):
        lines.update(_paths(name, json.loads((folder / name).read_bytes())))
    (part,) = (folder / "out/records.jsonl").glob("part-*.jsonl")
    lines.update(_paths("record", json.loads(part.read_bytes())))
    return sorted(lines)


def _paths(path, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path} .{key}"
            yield from _paths(f"{path} .{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _paths(f"{path} []", inner)
