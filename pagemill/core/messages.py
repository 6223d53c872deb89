"""Requests to a model and its replies, independent of any engine's API."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True)
class Image:
    """An encoded image in a message. The client turns it into a `data:` URL."""

    data: bytes
    media_type: str = "image/png"


@dataclass(frozen=True)
class Message:
    role: str
    content: str | Sequence[str | Image]


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    """An upper bound. The client lowers it where the prompt leaves less room in the context."""
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    seed: int | None = None
    stop: Sequence[str] = ()


@dataclass(frozen=True)
class NgramGuard:
    """The OCR models' ban on repeating an n-gram within a window."""

    size: int
    window: int
    allowed_tokens: Sequence[int] = ()


@dataclass(frozen=True)
class Request:
    content: str | Sequence[Message]
    """A conversation, or a string for a raw completion."""
    sampling: Sampling
    keep_special_tokens: bool = False
    thinking: bool | None = None
    """None leaves it to the model's chat template."""
    ngram_guard: NgramGuard | None = None
    json_schema: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Body fields that one model needs on the engine in use."""
    loops: Callable[[str], bool] | None = None
    """Called with the reply so far, every few hundred characters. True raises a `loop` fault."""
    on_text: Callable[[str], None] | None = None
    """Called with each piece of the reply as it arrives."""


@dataclass(frozen=True)
class Reply:
    text: str
    finish_reason: str
    """`stop` or `length`. Any other ending is raised as a fault."""
    reasoning: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0


@dataclass(frozen=True)
class Launch:
    """What a model needs from an engine that pagemill starts. The user's settings win."""

    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    context_length: int | None = None
    memory_share: float | None = None
    since: str | None = None
    """The engine's first version that serves the model, if that is newer than the pin."""


class Model(Protocol):
    """How an attempt asks a model. The engine starts on first use, never before."""

    async def engine(self) -> str:
        """The engine's name, as in `--engine`, or `openai` for a server that does not say."""

    async def ask(self, request: Request) -> Reply:
        """Send one request, and wait out passing outages.

        Raises `ReplyError` for this request's own faults, `EngineCrash` if the engine died
        with it, and `SettingsError` or `OutageError` when the run cannot go on.
        """
