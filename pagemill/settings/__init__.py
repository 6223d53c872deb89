"""A job's settings. Flags, job files and Prefect's run form all fill `JobSettings`."""

from pagemill.settings.job import JobSettings
from pagemill.settings.model import CorrectionStage, ModelSettings

__all__ = ["CorrectionStage", "JobSettings", "ModelSettings"]
