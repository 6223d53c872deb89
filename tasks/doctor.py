"""The checks behind `doctor`. They leave nothing behind, and start no engine."""

import os
import shutil
import urllib.request
from base64 import b64encode
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from db import jobs, schema, vacuum
from pagemill.core.checks import Check
from pagemill.core.environment import Environment, reveal
from pagemill.core.errors import PagemillError
from pagemill.destination import ownership
from pagemill.documents.builtin import language_packs
from pagemill.engines import probe
from pagemill.engines.backends import registry
from pagemill.engines.launch import preflight
from pagemill.kinds import build_kind
from pagemill.kinds.ocr import profiles
from pagemill.settings import JobSettings, ModelSettings
from pagemill.storage import Store
from pagemill.storage.job_stores import absolute, destination_of, source_of
from tasks.runtime import checkpoints
from tasks.runtime.workspace import Workspace

_PATIENCE = 5
_LITTLE_SPACE = 2 * 2**30


def examine(workspace: Workspace, job: JobSettings | None) -> Iterator[Check]:
    environment = workspace.environment
    yield from _guarded("home", lambda: _home(workspace))
    yield from _guarded("database", lambda: _database(workspace))
    yield from _guarded("Prefect", lambda: _prefect(workspace))
    if job:
        settings = absolute(job).model_copy(update={"patience": _PATIENCE})
        yield from _guarded("source", lambda: source_of(settings, environment).diagnose(False))
        yield from _guarded("destination", lambda: _destination(workspace, settings))
    else:
        yield from profiles.plugins().checks()
        yield from registry.PLUGINS.checks()
    yield from language_packs.checks(job.tesseract_languages if job else ())
    yield from engine_checks(environment, job)


def engine_checks(environment: Environment, job: JobSettings | None) -> list[Check]:
    """Check each stage's servers, or its engine and this host. With no job, what is installed."""
    models = (job, job.second_model, job.correction) if job else ()
    stages: list[ModelSettings | None] = [model for model in models if model and model.uses_model]
    checks = [
        check
        for stage in stages or [None]
        for check in probe.diagnose(stage, environment.home, reveal(environment.api_key))
    ]
    if job is None:
        checks += preflight.checks_without_job(environment.home)
    elif any(stage and stage.engine for stage in stages):
        checks += _guarded("model", lambda: _host(environment, job))
    return list(dict.fromkeys(checks))


def _host(environment: Environment, job: JobSettings) -> list[Check]:
    return [
        check
        for stage in build_kind(absolute(job), environment).stages
        if stage.model and stage.model.engine
        for check in preflight.checks_for(stage.model, stage.launch, environment.home)
    ]


def _guarded(name: str, checks: Callable[[], list[Check]]) -> list[Check]:
    try:
        return checks()
    except PagemillError as error:
        return [Check(name, False, str(error))]


def _home(workspace: Workspace) -> list[Check]:
    home = workspace.environment.home
    existing = next(folder for folder in (home, *home.parents) if folder.exists())
    remedy = "Set PAGEMILL_HOME to a folder of your own with a few GB free."
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return [Check("home", False, f"{home} cannot be written", remedy)]
    free = shutil.disk_usage(existing).free
    detail = f"{home}, with {free / 2**30:.1f} GB free"
    return [
        Check("home", True, detail) if free > _LITTLE_SPACE else Check("home", None, detail, remedy)
    ]


def _database(workspace: Workspace) -> list[Check]:
    which = (
        "PAGEMILL_DATABASE_URL" if workspace.environment.database_url else "the embedded Postgres"
    )
    workspace.unchecked_database.be_patient(_PATIENCE)
    detail = f"{which} holds ledger {workspace.ledger_id}, schema {schema.CURRENT_VERSION}"
    checks = [Check("database", True, detail)]
    if blocker := workspace.database.run(vacuum.vacuum_blocker):
        checks.append(Check("vacuum", None, f"{blocker}, which slows every claim", blocker.REMEDY))
    return checks


def _prefect(workspace: Workspace) -> list[Check]:
    url, auth = os.environ.get("PREFECT_API_URL"), os.environ.get("PREFECT_API_AUTH_STRING")
    if not url:
        workspace.services.prefect()
        return [Check("Prefect", True, "the local server starts and answers")]
    headers = {"Content-Type": "application/json"}
    if auth:
        headers["Authorization"] = f"Basic {b64encode(auth.encode()).decode()}"
    elif key := os.environ.get("PREFECT_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    host = urlsplit(url).netloc.rpartition("@")[2]
    try:
        request = urllib.request.Request(f"{url.rstrip('/')}/flows/count", b"{}", headers)
        urllib.request.urlopen(request, timeout=_PATIENCE).close()
    except (OSError, ValueError) as error:
        remedy = (
            "Check PREFECT_API_URL (it ends in /api) and PREFECT_API_AUTH_STRING or "
            "PREFECT_API_KEY. Unset PREFECT_API_URL to use a local server."
        )
        return [Check("Prefect", False, f"{host}: {error}", remedy)]
    return [Check("Prefect", True, f"{host} answers")]


def _destination(workspace: Workspace, settings: JobSettings) -> list[Check]:
    destination = destination_of(settings, workspace.environment)
    checks = destination.diagnose(True)
    owner = all(check.ok is not False for check in checks) and ownership.read(destination)
    if not owner:
        destination.tidy()
    if owner and owner["ledger"] != workspace.ledger_id:
        checks.append(Check("owner", False, str(ownership.other_ledger(settings.destination))))
    elif owner is not False and (job := workspace.database.run(jobs.find, settings.destination)):
        checks += _guarded("age", lambda: _age(workspace, destination, job))
    return checks


def _age(workspace: Workspace, destination: Store, job: jobs.Job) -> list[Check]:
    if not job.marker:
        return []
    ownership.verify(destination, job.marker)
    checkpoints.require_same_age(workspace.database, destination, job.id)
    return [Check("age", True, "the destination and the ledger are at the same checkpoint")]
