"""The local Prefect server's SQLite file.

Prefect builds an empty one by replaying every migration it has ever had, which takes longer than
the rest of its start. So a new home begins with a copy of one that Prefect built earlier, and a
newer Prefect upgrades that as it would any other.
"""

import lzma
import os
from pathlib import Path

from pagemill.services.files import read_record, write_record

DATABASE_FILE = "prefect.db"
SEED_VERSION = "3.9.8"
"""The Prefect that built the seed. It must be no newer than the oldest that pagemill accepts."""
SEED = Path(__file__).with_name("prefect_seed.db.xz")


class PrefectDatabase:
    def __init__(self, folder: Path) -> None:
        self._file = folder / DATABASE_FILE
        self._record = folder / "database.json"

    def create_if_missing(self) -> None:
        if self._file.exists():
            return
        for leftover in self._file.parent.glob(f"{DATABASE_FILE}-*"):
            leftover.unlink()  # A journal of the file that was here before.
        self.mark_prepared(SEED_VERSION)
        draft = self._file.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(lzma.decompress(SEED.read_bytes()))
            file.flush()
            os.fsync(file.fileno())
        draft.rename(self._file)

    def is_prepared(self, version: str) -> bool:
        """Whether this version of Prefect has migrated it and registered its block types."""
        return read_record(self._record).get("prefect") == version

    def mark_prepared(self, version: str) -> None:
        write_record(self._record, {"prefect": version})
