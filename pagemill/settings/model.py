"""Which model answers a stage, where it runs, and how it is asked."""

import re
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, field_validator, model_validator

from pagemill.core.entry_points import ENGINE_GROUP, installed
from pagemill.settings.fields import Duration, Settings, Strings, flag

BUILT_IN_ENGINES = ("vllm", "sglang", "trtllm", "fastdeploy", "llamacpp")

if TYPE_CHECKING:
    EngineName = str
else:
    # A Literal gives --help and Prefect's form their choices. `openai` means an unknown server.
    _PLUGINS = (name for name in installed(ENGINE_GROUP) if name != "openai")
    EngineName = Literal[(*BUILT_IN_ENGINES, *_PLUGINS)]


class LaunchSettings(Settings):
    """How to start an engine. None of these applies to an attached server."""

    engine: EngineName | None = None
    """Start this inference server."""
    engine_path: str | None = None
    """The engine's executable, or a wrapper for it."""
    engine_args: str | None = None
    """Extra flags for the engine, as in a shell. They win over pagemill's."""
    model_path: str | None = None
    """Where this machine has the model's weights."""
    gpus: str | None = Field(None, pattern=r"^[\w-]+(,[\w-]+)*$")
    """The GPUs to use, such as 0,1. Default: all that are visible."""
    tensor_parallel: PositiveInt | None = None
    """How many GPUs share each layer of the model."""
    pipeline_parallel: PositiveInt | None = None
    """How many GPUs the model's layers are spread over."""
    data_parallel: PositiveInt | None = None
    """Copies of the model, each an engine process. Default: as many as fill the GPUs."""
    dtype: str | None = None
    """The weights' number type, such as bfloat16."""
    quantization: str | None = None
    """The engine's name for a quantization method, such as fp8."""
    context_length: PositiveInt | None = None
    """The longest prompt plus reply, in tokens."""
    memory_share: float | None = Field(None, gt=0, le=1)
    """The share of each GPU's memory that the engine may take."""
    download_dir: str | None = None
    """Where the engine keeps downloaded weights."""
    trust_remote_code: bool = False
    """Let the engine run code that comes with the model."""
    prompt_lookup: bool = False
    """Use speculative decoding from the prompt, which suits replies that mostly copy it."""

    @field_validator("engine_args")
    @classmethod
    def _no_secret_flags(cls, args: str | None) -> str | None:
        if args and re.search(r"--(\w+[-_])?(api[-_]key|hf[-_]token)(?![-\w])", args):
            raise ValueError(
                "settings are stored, so they must hold no secret. pagemill makes the engine's "
                "key itself; put a Hugging Face token in HF_TOKEN"
            )
        return args


class ServerSettings(Settings):
    """How to talk to an engine, started or attached."""

    server: Strings = Field(default_factory=list)
    """Attach to the running server at this URL. May be repeated."""
    concurrency: PositiveInt | None = None
    """Requests in flight. Default: adapts to the engine."""
    start_timeout: Duration = 1800
    """How long an engine may take to download and load its model."""
    stream_timeout: Duration = 300
    """How long a reply may stay silent."""
    request_timeout: Duration = 1800
    """How long a whole request may take."""
    max_restarts: int = Field(5, ge=0)
    """Restarts in a row, with no reply between them, before a copy is given up."""

    @field_validator("server")
    @classmethod
    def _plain_urls(cls, urls: list[str]) -> list[str]:
        for url in urls:
            parts = urlsplit(url)
            if parts.username or parts.password or parts.query:
                raise ValueError("a URL must hold no secret; put the key in PAGEMILL_API_KEY")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(f"{url!r} is not a URL like http://127.0.0.1:8000")
        return urls


class PromptSettings(Settings):
    """What decides a model's replies. Whatever is left out follows from the kind or profile."""

    model: str | None = None
    """The model's name. Default: the one that the server offers."""
    model_revision: str | None = None
    """A branch, tag or commit of the model."""
    prompt: str | None = None
    """Replaces the built-in instruction."""
    temperature: float | None = Field(None, ge=0, le=2)
    """Sampling temperature; 0 is greedy."""
    top_k: int | None = Field(None, ge=0)
    """Sample among this many tokens; 0 turns it off."""
    top_p: float | None = Field(None, gt=0, le=1)
    """Sample among the tokens that make up this probability."""
    seed: int | None = None
    """The sampling seed."""
    max_tokens: PositiveInt | None = None
    """The longest reply, in tokens."""


class VisionSettings(Settings):
    """How a model is shown a page."""

    model_profile: str | None = None
    """The profile that says how to prompt the model. Default: follows from its name."""
    image_mode: Literal["gundam", "base"] | None = None
    """Unlimited-OCR's view of a page: gundam (tiles, the default) or base (one image)."""
    image_size: int | None = Field(None, ge=64, le=8192)
    """The longest side of a page image, in pixels. Default: the profile's."""
    profile: dict[str, Any] | None = None
    """A profile of your own."""


class ModelSettings(VisionSettings, PromptSettings, ServerSettings, LaunchSettings):
    @property
    def uses_model(self) -> bool:
        return bool(self.engine or self.server)

    @model_validator(mode="after")
    def _one_place_to_run(self) -> Self:
        if self.engine and self.server:
            raise ValueError(
                "--engine starts a server and --server attaches to one; give only one of them"
            )
        if not self.engine:
            for name, field in LaunchSettings.model_fields.items():
                if getattr(self, name) != field.default:
                    raise ValueError(
                        f"{flag(name)} is for an engine that pagemill starts; add --engine"
                    )
        if self.model and not self.uses_model:
            raise ValueError("--model needs a place to run; add --engine or --server")
        return self


class CorrectionSettings(Settings):
    """How text is cut up, asked about and checked."""

    chunk_words: PositiveInt = 300
    """About how many words go to the model at a time."""
    guard: Literal["off", "standard", "strict"] = "standard"
    """How strictly the model's edits are checked."""
    language: str | None = None
    """Tell the model the text's language."""
    left_context: int = Field(0, ge=0)
    """Show the model this many words from before each chunk."""


class CorrectionStage(CorrectionSettings, ModelSettings):
    """A second model that corrects what `ocr` has read."""
