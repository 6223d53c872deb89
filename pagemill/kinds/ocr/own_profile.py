"""A job file's `[profile]` table, which changes a built-in profile."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, PositiveInt, ValidationError, field_validator, model_validator

from pagemill.core.errors import SettingsError
from pagemill.core.messages import Launch, NgramGuard
from pagemill.kinds.ocr.parsers import PARSERS
from pagemill.kinds.ocr.profile import Profile
from pagemill.settings.fields import Settings, Strings
from pagemill.settings.model import EngineName

_SAMPLING = {"max_tokens", "temperature", "top_p", "top_k", "stop"}
_OUR_FIELDS = {"model", "messages", "stream", "stream_options", "n", *_SAMPLING}


class _Table(Settings):
    name: str | None = Field(None, min_length=1, max_length=100)
    version: PositiveInt | None = None
    prompt: str | None = None
    format: str | None = None
    image_size: int | None = Field(None, ge=64, le=8192)
    max_pixels: int | None = Field(None, ge=64 * 64)
    text_first: bool | None = None
    keep_special_tokens: bool | None = None
    thinking: bool | None = None
    extra: dict[str, Any] | None = None
    max_tokens: PositiveInt | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: PositiveInt | None = None
    stop: Strings | None = None
    ngram_size: int | None = Field(None, ge=0)
    ngram_window: PositiveInt | None = None
    launch: dict[EngineName, list[str]] = Field(default_factory=dict)

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is not None and name not in PARSERS:
            raise ValueError(f"{name!r} is not one of {', '.join(PARSERS)}")
        return name

    @field_validator("extra")
    @classmethod
    def _not_ours(cls, extra: dict[str, Any] | None) -> dict[str, Any] | None:
        if taken := _OUR_FIELDS.intersection(extra or ()):
            raise ValueError(f"pagemill sets {', '.join(sorted(taken))} itself")
        return extra

    @model_validator(mode="after")
    def _whole_guard(self) -> Self:
        if bool(self.ngram_size) != bool(self.ngram_window):
            raise ValueError("ngram_size and ngram_window go together")
        return self


def customised(base: Profile, table: Mapping[str, Any]) -> Profile:
    """Apply a `[profile]` table to a built-in profile."""
    own = _validated(table)
    given = own.model_dump(exclude_none=True, exclude={"launch", "ngram_size", "ngram_window"})
    sampling = {name: given.pop(name) for name in _SAMPLING & given.keys()}
    if own.ngram_size is not None:
        window = own.ngram_window
        given["ngram_guard"] = NgramGuard(own.ngram_size, window) if window else None
    if own.image_size:
        given.setdefault("max_pixels", None)
    if own.image_size or own.max_pixels:
        given["grid"] = None
    launches = {
        str(engine): replace(base.launches.get(engine, Launch()), args=tuple(args))
        for engine, args in own.launch.items()
    }
    return replace(
        base,
        sampling=replace(base.sampling, **sampling),
        launches={**base.launches, **launches},
        engines=None if base.engines is None else (*base.engines, *launches),
        **given,
    )


def _validated(table: Mapping[str, Any]) -> _Table:
    try:
        return _Table.model_validate(table)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            place = ".".join(str(part) for part in problem["loc"] if part != "[key]")
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                message = f"no such key; the keys are {', '.join(_Table.model_fields)}"
            problems.append(f"{place}: {message}" if place else message)
        raise SettingsError(f"[profile] {'; '.join(problems)}") from None
