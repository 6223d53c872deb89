"""What a destination says about the job that wrote it."""

from dataclasses import dataclass
from typing import Self

from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.destination import ownership
from pagemill.destination.layout import JOB_FILE
from pagemill.storage import Access, Store
from pagemill.storage.job_stores import source_access


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    source: str
    settings: Json
    """Left unvalidated, so that results outlive changes to the settings."""

    @classmethod
    def read(cls, store: Store) -> Self:
        job = ownership.read(store)
        if job is None:
            raise SettingsError(
                f"{store.location} is not a pagemill destination, as it has no {JOB_FILE}; "
                "give the DEST of a run"
            )
        return cls(job.get("name", ""), job["kind"], job["source"], job.get("settings", {}))

    @property
    def source_access(self) -> Access:
        return source_access(self.settings, Environment())

    @property
    def model(self) -> str | None:
        return self.settings.get("model")

    @property
    def id_field(self) -> str | None:
        return self.settings.get("id_field")
