"""Finds a profile by name. Each module here lists its built-in ones in `PROFILES`."""

import importlib
import pkgutil
import re
from functools import cache

from pagemill.core.entry_points import PROFILE_GROUP, Plugins, installed
from pagemill.core.errors import SettingsError
from pagemill.kinds.ocr.parsers import PARSERS
from pagemill.kinds.ocr.profile import Profile

DEFAULT = "unlimited-ocr"
FALLBACK = "generic"


@cache
def built_in() -> dict[str, Profile]:
    modules = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return {p.name: p for name in modules for p in importlib.import_module(name).PROFILES}


@cache
def plugins() -> Plugins[Profile]:
    return Plugins(PROFILE_GROUP, built_in(), _accept_plugin)


def _accept_plugin(name: str, profile: object) -> Profile:
    if not isinstance(profile, Profile):
        raise TypeError("it is not a Profile")
    if profile.name != name:
        raise ValueError(f"its name is {profile.name!r}, which is not the entry point's")
    if profile.format not in PARSERS:
        raise ValueError(f"its format {profile.format!r} is not one of {', '.join(PARSERS)}")
    return profile


def for_model(model: str) -> Profile:
    """The built-in profile for a model. Installing a plug-in must not change a job's recipe."""
    return _recognised(model) or built_in()[FALLBACK]


def named(name: str) -> Profile:
    """The profile with this name, or for the model with this name."""
    key = name.strip().lower()
    plugin = plugins().find(name) or plugins().find(key)
    if not (profile := plugin or built_in().get(key) or _recognised(name)):
        names = ", ".join(built_in() | installed(PROFILE_GROUP))
        raise SettingsError(
            f"there is no model profile {name!r}; choose one of {names}, "
            "or describe your own in a job file's [profile] table"
        )
    return profile


def _recognised(model: str) -> Profile | None:
    """Match a model's name or path. A path is read from its end, past a cache's hash."""
    for part in reversed(re.sub(r"[_ ]", "-", model.lower()).split("/")):
        for profile in built_in().values():
            if profile.pattern and re.search(profile.pattern, part):
                return profile
    return None
