"""Builds settings from flags and job files, and words errors as the user wrote the setting."""

import difflib
import tomllib
from collections.abc import Mapping
from datetime import time
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from pagemill.core import user_files
from pagemill.core.errors import SettingsError
from pagemill.settings.fields import flag
from pagemill.settings.job import JobSettings
from pagemill.settings.model import CorrectionStage, LaunchSettings, ModelSettings

M = TypeVar("M", bound=BaseModel)

_TABLES: dict[str, type[BaseModel]] = {"second_model": ModelSettings, "correction": CorrectionStage}
_PATHS = (
    "source",
    "destination",
    "keys",
    "keys_file",
    "password_file",
    "model_path",
    "download_dir",
)


def validated(model: type[M], values: Mapping[str, Any], file: Path | None = None) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = "; ".join(_explain(model, problem, file) for problem in error.errors())
        raise SettingsError(f"{file}: {problems}" if file else problems) from None


def _explain(model: type[BaseModel], problem: Mapping[str, Any], file: Path | None) -> str:
    path = [part for part in problem["loc"] if isinstance(part, str)]
    message: str = problem["msg"].removeprefix("Value error, ")
    if not path:
        return message
    name = ".".join(path) if file else flag(path[0])
    if problem["type"] == "extra_forbidden":
        known = (_TABLES.get(path[0], model) if len(path) > 1 else model).model_fields
        if len(path) > 1 and path[-1] in model.model_fields:
            return f"{path[-1]} is no setting of [{path[0]}]; move it above that table"
        nearest = difflib.get_close_matches(path[-1].lower(), known, n=1, cutoff=0.4)
        return f"unknown setting {name}" + (f"; did you mean {nearest[0]}?" if nearest else "")
    if problem["type"] == "missing":
        return f"{name} is missing"
    if problem["type"] == "string_pattern_mismatch":
        field = _TABLES.get(path[0], model).model_fields[path[-1]]
        return f"{name} {problem['input']!r} is not valid. {field.description}"
    return f"{name}: {message[0].lower()}{message[1:]}"


def overridden(settings: JobSettings, overrides: Mapping[str, Any]) -> JobSettings:
    """Apply overrides. A new server or engine also drops the old one's own settings."""
    values = settings.model_dump(exclude_defaults=True)
    replaced = [*LaunchSettings.model_fields] if overrides.get("server") else []
    if overrides.get("engine", settings.engine) != settings.engine:
        replaced = ["server", "engine_path", "engine_args"]
    for name in replaced:
        values.pop(name, None)
    return validated(JobSettings, values | dict(overrides))


def read_job_file(path: Path) -> JobSettings:
    """Read a TOML job file. Relative paths in it start from the file's own folder."""
    try:
        values = tomllib.loads(user_files.decode(path.read_bytes()))
    except OSError as error:
        raise SettingsError(f"{path} cannot be read ({error.strerror}); check the path") from None
    except UnicodeError:
        raise SettingsError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f'{path} is not valid TOML: {error}. Put text in plain quotes: stop_at = "06:00"'
        ) from None
    if isinstance(values.get("stop_at"), time):
        values["stop_at"] = values["stop_at"].isoformat("seconds")
    tables = [values[name] for name in _TABLES if isinstance(values.get(name), dict)]
    for table in (values, *tables):
        _anchor_paths(table, path.absolute().parent)
    return validated(JobSettings, values, path)


def _anchor_paths(table: dict[str, Any], folder: Path) -> None:
    for name, value in table.items():
        if isinstance(value, str) and value and "://" not in value and not value.startswith("~"):
            is_path = name in _PATHS or (name == "engine_path" and "/" in value)
            table[name] = str(folder / value) if is_path else value
