"""Small private files that several processes share."""

import errno
import json
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def make_private_folder(folder: Path) -> None:
    """Create the folder and its missing parents. Those that exist keep their permissions."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, text: str) -> None:
    """Replace the file in one step with one that only its owner can read."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def sync(folder: Path) -> None:
    """Make the renames in this folder outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_private(path, json.dumps(record))


def read_record(path: Path) -> dict[str, Any]:
    """Read a JSON object. It is empty if the file is missing, or was torn by a power cut."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def remembered_password(path: Path) -> str:
    """Return the password in this file, making one on first use."""
    if not path.exists() or not path.read_text().strip():
        write_private(path, secrets.token_hex(24))
    return path.read_text().strip()
