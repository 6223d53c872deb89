"""Opening a job's source and destination."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pagemill.core.environment import Environment, reveal
from pagemill.core.errors import SettingsError
from pagemill.settings import JobSettings
from pagemill.storage import Access, Store, normalize, open_destination, open_source
from pagemill.storage.ocr_results import OcrResults, holds_ocr_results
from pagemill.storage.packages.store import Packages

_LOCATIONS = ("source", "destination", "metadata")
_PATHS = ("keys_file", "password_file")
_MODEL_PATHS = ("engine_path", "model_path", "download_dir")


@dataclass(frozen=True)
class JobStores:
    source: Store
    destination: Store


def absolute(settings: JobSettings) -> JobSettings:
    """Make the settings' paths absolute, so that they hold from any working folder."""
    values = settings.model_dump(exclude_defaults=True)
    values |= {name: normalize(values[name]) for name in _LOCATIONS if name in values}
    values |= {name: _absolute(values[name]) for name in _PATHS if name in values}
    for stage in (values, values.get("second_model", {}), values.get("correction", {})):
        for name in stage.keys() & _MODEL_PATHS:
            # A bare name is looked for on PATH.
            if (name != "engine_path" or "/" in stage[name]) and "://" not in stage[name]:
                stage[name] = _absolute(stage[name])
    return JobSettings.model_validate(values)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def open_stores(settings: JobSettings, environment: Environment) -> JobStores:
    below = settings.destination.rstrip("/") + "/"
    if settings.share_an_endpoint and f"{settings.source}/".startswith(below):
        raise SettingsError(
            f"The destination {settings.destination} is the source or contains it, so results "
            "could overwrite inputs. Choose a destination beside the source or inside it."
        )
    return JobStores(source_of(settings, environment), destination_of(settings, environment))


def source_access(settings: Mapping[str, Any], environment: Environment) -> Access:
    """How to reach the source, from a job's settings as job.json holds them."""
    return Access(
        settings.get("source_profile"),
        settings.get("source_role"),
        settings.get("source_endpoint"),
        customer_key=reveal(environment.source_encryption_key),
        anonymous=settings.get("source_anonymous", False),
        requester_pays=settings.get("source_requester_pays", False),
    )


def source_of(settings: JobSettings, environment: Environment) -> Store:
    access = source_access(settings.model_dump(), environment)
    source = open_source(settings.source, access, settings.patience)
    if settings.reads_results and holds_ocr_results(source):
        return OcrResults(source)
    if settings.first_pages:
        raise SettingsError(
            f"--first-pages is for `generate` with an `ocr` job's DEST as its SOURCE, and "
            f"{settings.source} is not one. Check the path, or leave the option out."
        )
    folder = environment.cache_folder
    return Packages(source, unpack=settings.unpack, encoding=settings.name_encoding, folder=folder)


def destination_of(settings: JobSettings, environment: Environment) -> Store:
    access = Access(
        settings.destination_profile,
        settings.destination_role,
        settings.destination_endpoint,
        settings.destination_kms_key,
        reveal(environment.destination_encryption_key),
    )
    return open_destination(settings.destination, access, settings.patience)
