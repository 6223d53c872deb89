"""The settings that one run or worker may set for itself. None of them is part of a recipe."""

from typing import Any

from pydantic import Field, PositiveInt

from pagemill.settings.fields import Duration, Settings, Strings
from pagemill.settings.job import Verify
from pagemill.settings.model import EngineName


class Overrides(Settings):
    time_budget: Duration | None = None
    """End within this time, such as 6h."""
    stop_at: str | None = None
    """End by this time of day, such as 06:00."""
    token_budget: PositiveInt | None = None
    """Start no more work after this many tokens."""
    max_attempts: PositiveInt | None = None
    """Tries per page or chunk."""
    patience: Duration | None = None
    """How long an engine, the database or storage may be unreachable."""
    concurrency: PositiveInt | None = None
    """Requests in flight."""
    server: Strings = Field(default_factory=list)
    """Attach to this server instead. May be repeated."""
    engine: EngineName | None = None
    """Start this inference server instead."""
    engine_path: str | None = None
    """The engine's executable on this machine."""
    engine_args: str | None = None
    """Extra flags for the engine."""
    model_path: str | None = None
    """Where this machine has the model's weights."""
    verify: Verify | None = None
    """How much of each page is read to check a model's reply."""
    password_file: str | None = None
    """A file of PDF passwords to try."""
    gpus: str | None = None
    """The GPUs to use, such as 0,1."""

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)
