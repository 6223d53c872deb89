"""What a DEST's job.json says about the job that wrote it."""

from dataclasses import dataclass
from typing import Self, get_args

from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.destination import ownership
from pagemill.destination.layout import JOB_FILE
from pagemill.kinds import traits_of
from pagemill.kinds.traits import KindTraits
from pagemill.settings.job import KindName
from pagemill.storage import Store


@dataclass(frozen=True)
class StoredJob:
    name: str
    kind: str
    traits: KindTraits
    source: str
    settings: Json
    """Left unvalidated, so that results still open after the settings' classes have changed."""

    @classmethod
    def read(cls, store: Store) -> Self:
        """Raises `SettingsError` if the store is not a DEST that this version can read."""
        job = ownership.read(store)
        if job is None:
            raise SettingsError(
                f"{store.location} is not a pagemill destination, as it has no {JOB_FILE}; "
                "give the DEST of a run"
            )
        if (kind := job["kind"]) not in get_args(KindName):
            raise ownership.newer_version(store.location)
        settings = job.get("settings", {})
        return cls(job.get("name", ""), kind, traits_of(kind), job["source"], settings)

    @property
    def model(self) -> str | None:
        return self.settings.get("model")

    @property
    def id_field(self) -> str | None:
        return self.settings.get("id_field")
