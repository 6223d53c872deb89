"""What one model needs in order to read a page."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any, Literal

from pagemill.core.errors import SettingsError
from pagemill.core.messages import Image, Launch, Message, NgramGuard, Request, Sampling
from pagemill.documents.model_grid import TileGrid
from pagemill.documents.types import View

ImageMode = Literal["gundam", "base"]

# No two pages share a prefix or an image, so the caches would only cost time and memory.
_FOR_ANY_PAGE = {
    "vllm": (
        *("--no-enable-prefix-caching", "--mm-processor-cache-gb", "0"),
        *("--limit-mm-per-prompt", '{"image": 1, "video": 0}'),
    ),
    "sglang": ("--disable-radix-cache",),
}


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str
    version: int = 1
    """Raise it when a change to the request or the parser changes results."""
    model: str | None
    """The model to start when the user names only the profile."""
    pattern: str | None = None
    """Found in the last part of its models' names, in lower case and with hyphens."""
    prompt: str
    format: str
    """A key of `PARSERS`."""
    image_size: int
    max_pixels: int | None = None
    grid: TileGrid | None = None
    """As in `View`. A size that the user sets turns it off."""
    image_mode: ImageMode | None = None
    """None for a model that has only one way to look at a page."""
    sampling: Sampling
    text_first: bool = False
    keep_special_tokens: bool = False
    thinking: bool | None = None
    ngram_guard: NgramGuard | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    launches: Mapping[str, Launch] = field(default_factory=dict)
    """By engine."""
    engines: tuple[str, ...] | None = None
    """The engines that pagemill can start for it. None means any."""
    predecessor: "Profile | None" = None
    """What an earlier pagemill used for its models. A job with that recipe moves on to this one."""

    def view(self, turn: int = 0) -> View:
        return View(self.image_size, self.max_pixels, turn, self.grid)

    def request(self, image: Image, engine: str) -> Request:
        prompt = self.prompt_for(engine)
        parts: list[str | Image] = [image, prompt] if prompt else [image]
        return Request(
            [Message("user", parts[::-1] if self.text_first else parts)],
            self.sampling,
            keep_special_tokens=self.keep_special_tokens,
            thinking=self.thinking,
            # Each engine spells the guard its own way, so a server must say which it is.
            ngram_guard=None if engine == "openai" else self.ngram_guard,
            extra={**self.extra_for(engine), **self.extra},
        )

    def prompt_for(self, engine: str) -> str:
        return self.prompt

    def extra_for(self, engine: str) -> Mapping[str, Any]:
        return {}

    def check_image_mode(self, engine: str) -> None:
        """Refuse a mode that the user chose and that the engine would ignore."""

    def launch(self, engine: str) -> Launch:
        if self.engines is not None and engine not in self.engines:
            ways = [f"--engine {name}" for name in self.engines] + ["--server URL"]
            raise SettingsError(
                f"pagemill cannot start {engine} for the profile {self.name}; "
                f"use {' or '.join(ways)}"
            )
        launch = self.launches.get(engine, Launch())
        return replace(launch, args=(*_FOR_ANY_PAGE.get(engine, ()), *launch.args))

    def recipe(self) -> dict[str, Any]:
        """All of it that decides the output."""
        sampling = {**asdict(self.sampling), "stop": list(self.sampling.stop)}
        guard = self.ngram_guard
        return {
            "profile": self.name,
            "profile_version": self.version,
            "prompt": self.prompt,
            "text_first": self.text_first,
            "format": self.format,
            "image_size": self.image_size,
            "max_pixels": self.max_pixels,
            "image_mode": self.image_mode,
            "sampling": sampling,
            "keep_special_tokens": self.keep_special_tokens,
            "thinking": self.thinking,
            "ngram_guard": guard and [guard.size, guard.window, list(guard.allowed_tokens)],
            "extra": dict(self.extra),
            # Absent unless it is set, or every older recipe's hash would change.
            **({"grid": list(astuple(self.grid))} if self.grid else {}),
        }
