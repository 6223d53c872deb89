"""Testing each of a job's models in turn, without its ledger, source or destination."""

import asyncio
import tempfile
from pathlib import Path

from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.reports.engine_test.report import Report
from pagemill.reports.engine_test.samples import samples_for
from pagemill.reports.engine_test.trial import Trial
from pagemill.settings import JobSettings
from tasks.runtime.job_setup import build_stages, name_models

PATIENCE = 20.0
"""Someone is waiting for the answer, so a server that is away is reported soon."""


async def try_models(
    settings: JobSettings, environment: Environment, duration: float, most_samples: int | None
) -> list[Report]:
    """Return a report for each stage that has a model. Only one engine runs at a time."""
    # The known pages have a text layer, which would keep them from the model.
    # Their replies are compared with the known text, so they need no other check.
    patience = min(settings.patience, PATIENCE)
    changes = {"text_layer": "never", "verify": "off", "patience": patience}
    settings = settings.model_copy(update=changes)
    settings = await asyncio.to_thread(name_models, settings, None, environment)
    kind, _, engines = build_stages(settings, environment)
    if not engines:
        raise SettingsError("there is no model to test; add --engine or --server, or a job file")
    reports = []
    with tempfile.TemporaryDirectory(prefix="pagemill-") as folder:
        try:
            for stage in kind.stages:
                if engine := engines.get(stage.name):
                    trial = Trial(stage, engine, samples_for(stage, Path(folder)))
                    try:
                        reports.append(await trial.run(duration, most_samples))
                    finally:
                        await engine.close()
        finally:
            await kind.close()
    return reports
