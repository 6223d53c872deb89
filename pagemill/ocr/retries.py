"""What each retry changes, since the same request would mostly get the same reply."""

from dataclasses import dataclass, replace

from pagemill.documents.types import View
from pagemill.ocr.profile import ImageMode, Profile

_WARMING = (0.0, 0.1, 0.2, 0.4, 0.6, 0.8)
_SHRINKING = 0.75
_SMALLEST_SIDE = 512
_UPRIGHT_ATTEMPTS = 3
_TURNS = (180, 90, 270)


@dataclass(frozen=True)
class Approach:
    profile: Profile
    view: View


def approach(profile: Profile, attempts: int, cause: str | None, *, fixed_limit: bool) -> Approach:
    """How to ask after `attempts` failures, the last for `cause`.

    With `fixed_limit` the user chose the longest reply, which then is never raised.
    """
    if not attempts:
        return Approach(profile, profile.view())
    sampling = profile.sampling
    warmer = sampling.temperature + _WARMING[min(attempts, len(_WARMING) - 1)]
    sampling = replace(
        sampling,
        temperature=round(min(warmer, 2.0), 3),
        seed=None if sampling.seed is None else sampling.seed + attempts,
        max_tokens=sampling.max_tokens * (2 if cause == "cut-off" and not fixed_limit else 1),
    )
    varied = replace(profile, sampling=sampling, image_mode=_mode(profile, attempts, cause))
    # Not every engine has `base`, so the image stays fit for the mode that was chosen.
    view = max(profile.view(), varied.view(), key=lambda view: view.longest_side)
    if cause == "too-long":
        smaller = max(int(view.longest_side * _SHRINKING**attempts), _SMALLEST_SIDE)
        view = replace(view, longest_side=min(smaller, view.longest_side))
    if cause == "empty-reply" and attempts >= _UPRIGHT_ATTEMPTS:
        # Last, because a model may make something up for a page that we turned the wrong way.
        view = replace(view, turn=_TURNS[(attempts - _UPRIGHT_ATTEMPTS) % len(_TURNS)])
    return Approach(varied, view)


def _mode(profile: Profile, attempts: int, cause: str | None) -> ImageMode | None:
    if not profile.image_mode:
        return None
    if cause == "too-long":
        return "base"
    # The other mode is the known cure for an empty reply. Otherwise warmth gets the first try.
    if attempts % 2 == (cause == "empty-reply"):
        return "base" if profile.image_mode == "gundam" else "gundam"
    return profile.image_mode
