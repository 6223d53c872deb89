"""What pagemill reads from environment variables. Secrets live here and nowhere else."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PAGEMILL_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("pagemill"))
    database_url: SecretStr | None = None
    api_key: SecretStr | None = None
    pdf_password: SecretStr | None = None
    source_encryption_key: SecretStr | None = None
    destination_encryption_key: SecretStr | None = None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
