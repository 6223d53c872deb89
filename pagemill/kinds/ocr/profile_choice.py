"""The profile that a stage's settings ask for."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pagemill.core.errors import SettingsError
from pagemill.kinds.ocr import profiles
from pagemill.kinds.ocr.own_profile import customised
from pagemill.kinds.ocr.parsers import STRUCTURED
from pagemill.kinds.ocr.profile import Profile
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)


def choose_profile(settings: ModelSettings) -> Profile:
    """Build a stage's profile. Flags win over `[profile]`, which wins over the built-in one."""
    return _with_settings(_built_in(settings), settings)


def former_profiles(settings: ModelSettings) -> Iterator[Profile]:
    """What earlier versions of pagemill made of the same settings."""
    former = _built_in(settings).predecessor
    while former:
        if former.model or settings.model:
            yield _with_settings(former, settings)
        former = former.predecessor


def announce_fallback(settings: ModelSettings) -> None:
    """Warn if the model is read with the generic profile, and the user did not choose that."""
    if not settings.model or settings.model_profile:
        return
    if _built_in(settings).name != profiles.FALLBACK:
        return
    if (own := profiles.for_model(settings.model)).name != profiles.FALLBACK:
        logger.warning(
            "%s has a prompt of yours, so its replies are read as Markdown, by the generic "
            "profile. If the prompt asks for the model's own format, add --model-profile %s.",
            settings.model,
            own.name,
        )
    elif not {"name", "prompt", "format"} & (settings.profile or {}).keys():
        logger.warning(
            "No profile is known for %s, so it is read with the generic one, which suits chat "
            "models and gives no boxes. A model made for OCR needs its own prompt: choose "
            "--model-profile from %s, or write a [profile] table. --model-profile generic "
            "silences this warning.",
            settings.model,
            ", ".join(name for name in profiles.built_in() if name != profiles.FALLBACK),
        )


def _built_in(settings: ModelSettings) -> Profile:
    if settings.model_profile:
        return profiles.named(settings.model_profile)
    if not settings.model:
        return profiles.named(profiles.DEFAULT if settings.engine else profiles.FALLBACK)
    profile, table = profiles.for_model(settings.model), settings.profile or {}
    has_own_prompt = settings.prompt is not None or "prompt" in table
    # With another prompt such a model writes plain text, which its parser would refuse.
    if has_own_prompt and profile.format in STRUCTURED and table.get("format") != profile.format:
        return profiles.named(profiles.FALLBACK)
    return profile


def _with_settings(profile: Profile, settings: ModelSettings) -> Profile:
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
        changes |= {"max_pixels": None, "grid": None}
    return replace(profile, model=model, sampling=replace(profile.sampling, **sampling), **changes)


def _given(settings: ModelSettings, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(settings, name)) is not None}
