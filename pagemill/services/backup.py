"""Backing up the embedded ledger, and putting a backup back."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from pagemill.core.errors import OutageError, SettingsError
from pagemill.services.files import make_private_folder, sync
from pagemill.services.postgres import program, program_environment


def back_up(url: str, file: Path) -> None:
    """Write the ledger to `file` in pg_dump's custom format. The file is whole or not replaced."""
    draft = file.with_suffix(".partial")
    try:
        make_private_folder(file.parent)
        # The pg_dump of a command that was killed may still be writing to the old draft.
        draft.unlink(missing_ok=True)
        with draft.open("wb") as output:
            options = ["--schema=pagemill", "--format=custom", "--compress=1"]
            _run("pg_dump", "--dbname", url, *options, output=output)
            os.fsync(output.fileno())
        draft.replace(file)
        sync(file.parent)
    except OSError as error:
        if draft.is_file():
            draft.unlink()
        raise OutageError(
            f"The ledger needs an upgrade, and its backup to {file} failed: {error}. The ledger "
            "is unchanged. Free space there or mend the folder, then run again."
        ) from error


def restore(url: str, file: Path) -> None:
    """Replace the ledger with the one in `file`, in one transaction."""
    try:
        # Unpacked first, since psql would commit what it had read from a pipe that broke.
        with tempfile.NamedTemporaryFile(dir=file.parent, suffix=".sql") as script:
            _run("pg_restore", "--file=-", "--no-owner", str(file.absolute()), output=script)
            _run(
                "psql",
                *("--dbname", url, "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1"),
                "--command=SET client_min_messages = error; DROP SCHEMA IF EXISTS pagemill CASCADE",
                f"--file={script.name}",
                "--command=SELECT id FROM pagemill.ledger",  # Fails for a dump of something else.
            )
    except OSError as error:
        raise SettingsError(
            f"{file} could not be restored, and the ledger is unchanged: {error}"
        ) from error


def _run(name: str, *arguments: str, output: IO[bytes] | None = None) -> None:
    ended = subprocess.run(
        [program(name), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=output or subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=program_environment(),
        check=False,
    )
    if ended.returncode:
        # Only the first line: the later ones can quote document text.
        reason = ended.stderr.decode(errors="replace").partition("\n")[0]
        raise OSError(reason or f"{name} ended with status {ended.returncode}")
