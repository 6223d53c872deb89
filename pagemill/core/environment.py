"""What pagemill reads from environment variables. Secrets live here and nowhere else."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_data_path
from pydantic import ByteSize, Field, SecretStr, TypeAdapter, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from pagemill.core.errors import SettingsError


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PAGEMILL_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("pagemill"))
    cache_dir: Path | None = None
    cache_size: ByteSize | None = None
    database_url: SecretStr | None = None
    api_key: SecretStr | None = None
    pdf_password: SecretStr | None = None
    source_encryption_key: SecretStr | None = None
    destination_encryption_key: SecretStr | None = None

    @property
    def cache_folder(self) -> Path:
        """Under Slurm it is on the node's own disk, since the home is shared and has a quota."""
        parent = self.cache_dir
        if parent is None and "SLURM_JOB_ID" in os.environ:
            parent = Path(os.environ.get("SLURM_TMPDIR") or tempfile.gettempdir())
        return parent / f"pagemill-cache-{os.getuid()}" if parent else self.home / "cache"

    @field_validator("home", "cache_dir")
    @classmethod
    def _absolute(cls, folder: Path | None) -> Path | None:
        return folder and folder.expanduser().resolve()

    @field_validator("cache_size", mode="before")
    @classmethod
    def _size(cls, size: object) -> ByteSize | None:
        try:
            return None if size is None else TypeAdapter(ByteSize).validate_python(size)
        except ValidationError:
            raise SettingsError(
                f"PAGEMILL_CACHE_SIZE is {size!r}. Give a size such as 500MB or 20GB."
            ) from None


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
