"""The built-in profiles. Each module here lists its own in `PROFILES`."""

import importlib
import pkgutil
import re
from functools import cache

from pagemill.core.errors import SettingsError
from pagemill.kinds.ocr.profile import Profile

DEFAULT = "unlimited-ocr"
FALLBACK = "generic"


@cache
def built_in() -> dict[str, Profile]:
    modules = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return {p.name: p for name in modules for p in importlib.import_module(name).PROFILES}


def for_model(model: str) -> Profile:
    return _recognised(model) or built_in()[FALLBACK]


def named(name: str) -> Profile:
    """The profile with this name, or for the model with this name."""
    profile = built_in().get(name.strip().lower()) or _recognised(name)
    if not profile:
        raise SettingsError(
            f"there is no model profile {name!r}; choose one of {', '.join(built_in())}, "
            "or describe your own in a job file's [profile] table"
        )
    return profile


def _recognised(model: str) -> Profile | None:
    """The name may be a path, whose last telling part counts: caches end theirs in a hash."""
    for part in reversed(re.sub(r"[_ ]", "-", model.lower()).split("/")):
        for profile in built_in().values():
            if profile.pattern and re.search(profile.pattern, part):
                return profile
    return None
