"""Where dashboards and reviews are, as far as that can be told without asking a server."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from pagemill.destination.layout import REVIEW_FILE
from pagemill.services.files import make_private_folder, write_private


def job_key(ledger_id: str, destination: str) -> str:
    """The key of a job's Prefect artifact. It ignores the job's name, so a rename keeps links."""
    words = re.findall("[a-z0-9]+", destination.rstrip("/").rpartition("/")[2].lower()[:40])
    digest = hashlib.sha256(ascii((ledger_id, destination)).encode()).hexdigest()[:8]
    return "-".join(["pagemill", *words, digest])


def overview_key(ledger_id: str) -> str:
    """The key of the overview's artifact. It names the ledger, as several may share a server."""
    return f"pagemill-all-jobs-{ledger_id[:8]}"


def remember_link(home: Path, key: str, url: str) -> None:
    """Save a dashboard's URL for `status`, which does not ask Prefect."""
    if known_link(home, key) != url:
        with suppress(OSError):
            make_private_folder(home / "dashboards")
            write_private(home / "dashboards" / key, url)


def known_link(home: Path, key: str) -> str | None:
    with suppress(OSError, ValueError):
        return (home / "dashboards" / key).read_text(encoding="utf-8") or None
    return None


def local_review(destination: str) -> str | None:
    """The review's path, if the destination is a folder that has one."""
    path = Path(destination, REVIEW_FILE)
    with suppress(OSError):
        return str(path) if path.is_absolute() and path.is_file() else None
    return None
