"""The servers that pagemill runs under its home when it is given none."""

from pathlib import Path
from typing import Self

from pagemill.services.postgres import Postgres


class LocalServices:
    def __init__(self, home: Path) -> None:
        self._postgres = Postgres(home.resolve() / "services" / "postgres")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._postgres.service.leave()
        self._postgres.service.wait_until_stopped()

    def postgres(self) -> str:
        self._postgres.service.join(self._postgres.launch)
        self._postgres.service.wait_until_ready(self._postgres.is_ready)
        return self._postgres.url()
