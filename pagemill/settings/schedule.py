"""When and where a deployed job runs, and where its alerts go."""

import re

from pydantic import Field, PositiveInt, field_validator

from pagemill.settings.fields import Settings

_BLOCK_NAME = r"[a-z0-9-]+"


class Schedule(Settings):
    schedule: str | None = None
    """A cron line, such as "0 2 * * *"."""
    workers: PositiveInt = 1
    """The most workers that a run starts in the work pool."""
    work_pool: str | None = Field(None, min_length=1)
    """The Prefect work pool whose workers run the engines."""
    notify: str | None = None
    """The Prefect notification block that is sent alerts, such as slack-webhook/ops."""
    max_failure_rate: float | None = Field(None, ge=0, lt=1)
    """The share of a run's work that may fail, such as 0.05, before its flow run fails."""
    secrets: dict[str, str] = Field(default_factory=dict)
    """Environment variables for deployed runs, each with the name of its Prefect Secret block."""

    # These messages never repeat the value, which may be a secret that was pasted in by mistake.

    @field_validator("notify")
    @classmethod
    def _names_a_block(cls, block: str | None) -> str | None:
        if block is not None and not re.fullmatch(f"{_BLOCK_NAME}/{_BLOCK_NAME}", block):
            raise ValueError("give a Prefect block as TYPE/NAME, such as slack-webhook/ops")
        return block

    @field_validator("secrets")
    @classmethod
    def _name_blocks(cls, secrets: dict[str, str]) -> dict[str, str]:
        for variable, block in secrets.items():
            if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):
                raise ValueError(
                    f"{variable} is no environment variable's name; "
                    "if it is a setting, move it above [secrets]"
                )
            if not re.fullmatch(_BLOCK_NAME, block):
                raise ValueError(
                    f"give {variable} the name of a Prefect Secret block, never the secret itself"
                )
        return secrets
