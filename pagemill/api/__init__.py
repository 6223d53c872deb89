"""The public Python API. Users reach these names as `pagemill.NAME`."""

from pagemill.api.outcome import RunOutcome, RunSummary
from pagemill.api.reading import Block, Document, Doubt, Failure, Page, Record, results
from pagemill.api.running import run, run_async
from pagemill.core.errors import OutageError, PagemillError, SettingsError, StoppedEarly
from pagemill.runs.counts import DocumentCounts, UnitCounts
from pagemill.settings import CorrectionStage, JobSettings, ModelSettings

__all__ = [
    "Block",
    "CorrectionStage",
    "Document",
    "DocumentCounts",
    "Doubt",
    "Failure",
    "JobSettings",
    "ModelSettings",
    "OutageError",
    "Page",
    "PagemillError",
    "Record",
    "RunOutcome",
    "RunSummary",
    "SettingsError",
    "StoppedEarly",
    "UnitCounts",
    "results",
    "run",
    "run_async",
]
