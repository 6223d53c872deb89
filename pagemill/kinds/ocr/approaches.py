"""What each retry changes, since the same request would mostly get the same reply."""

from dataclasses import dataclass, replace

from pagemill.documents.types import View
from pagemill.kinds.ocr.profile import ImageMode, Profile

_ADDED_TEMPERATURE = (0.0, 0.1, 0.2, 0.4, 0.6, 0.8)
_MOST_DOUBLINGS = 4
_SHRINKING = 0.75
_SMALLEST_SIDE = 512
_UPRIGHT_ATTEMPTS = 3
_TURNS = (180, 90, 270)


@dataclass(frozen=True)
class Approach:
    """The profile and the view of the page for one attempt."""

    profile: Profile
    view: View


def approach(profile: Profile, attempts: int, cause: str | None, *, fixed_limit: bool) -> Approach:
    """How to ask after `attempts` failures, the last for `cause`.

    With `fixed_limit` the user chose the longest reply, which then is never raised.
    """
    if not attempts:
        return Approach(profile, profile.view())
    sampling = profile.sampling
    temperature = (
        sampling.temperature + _ADDED_TEMPERATURE[min(attempts, len(_ADDED_TEMPERATURE) - 1)]
    )
    # The client lowers a limit that the context has no room for.
    doublings = min(attempts, _MOST_DOUBLINGS) if cause == "cut-off" and not fixed_limit else 0
    sampling = replace(
        sampling,
        temperature=round(min(temperature, 2.0), 3),
        seed=None if sampling.seed is None else sampling.seed + attempts,
        max_tokens=sampling.max_tokens * 2**doublings,
    )
    varied = replace(profile, sampling=sampling, image_mode=_mode(profile, attempts, cause))
    # Not every engine has `base`, so the image stays fit for the mode that was chosen.
    view = (profile if varied.image_mode == "base" else varied).view()
    if cause == "too-long":
        smaller = max(int(view.longest_side * _SHRINKING**attempts), _SMALLEST_SIDE)
        view = replace(view, longest_side=min(smaller, view.longest_side), grid=None)
    if cause == "empty-reply" and attempts >= _UPRIGHT_ATTEMPTS:
        # Last, because a model may make something up for a page that we turned the wrong way.
        view = replace(view, turn=_TURNS[(attempts - _UPRIGHT_ATTEMPTS) % len(_TURNS)])
    return Approach(varied, view)


def _mode(profile: Profile, attempts: int, cause: str | None) -> ImageMode | None:
    if not profile.image_mode:
        return None
    if cause == "too-long":
        return "base"
    # The other mode is the known cure for an empty reply.
    if cause == "empty-reply" and attempts % 2:
        return "base" if profile.image_mode == "gundam" else "gundam"
    # For other faults a retry may gain tiles but never loses them: `base` misses small print.
    if cause != "empty-reply" and not attempts % 2:
        return "gundam"
    return profile.image_mode
