"""The profile that a stage's settings ask for."""

from dataclasses import replace
from typing import Any

from pagemill.errors import SettingsError
from pagemill.ocr import profiles
from pagemill.ocr.own_profile import customised
from pagemill.ocr.profile import Profile
from pagemill.settings import ModelSettings


def choose_profile(settings: ModelSettings) -> Profile:
    """Flags win over the `[profile]` table, which wins over the built-in profile."""
    if settings.model_profile:
        profile = profiles.named(settings.model_profile)
    elif settings.model:
        profile = profiles.for_model(settings.model)
    else:
        profile = profiles.named(profiles.DEFAULT if settings.engine else profiles.FALLBACK)
    if settings.profile is not None:
        profile = customised(profile, settings.profile)
    if settings.image_mode and not profile.image_mode:
        raise SettingsError(f"the profile {profile.name} has no image modes; drop --image-mode")
    model = settings.model or profile.model
    if settings.engine and not model:
        raise SettingsError(f"the profile {profile.name} has no model of its own; add --model")

    sampling = _given(settings, "max_tokens", "temperature", "top_p", "seed")
    if settings.top_k is not None:
        sampling["top_k"] = settings.top_k or None
    changes = _given(settings, "prompt", "image_size", "image_mode")
    if settings.image_size:
        changes["max_pixels"] = None
    return replace(profile, model=model, sampling=replace(profile.sampling, **sampling), **changes)


def _given(settings: ModelSettings, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(settings, name)) is not None}
