"""Where dashboards and reviews are, as far as that can be told without asking a server."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from pagemill.destination.layout import REVIEW_FILE
from pagemill.services import pages
from pagemill.services.files import make_private_folder, write_private


def job_key(ledger_id: str, destination: str) -> str:
    """The key of a job's Prefect artifact. It ignores the job's name, so a rename keeps links."""
    words = re.findall("[a-z0-9]+", destination.rstrip("/").rpartition("/")[2].lower()[:40])
    digest = hashlib.sha256(ascii((ledger_id, destination)).encode()).hexdigest()[:8]
    return "-".join(["pagemill", *words, digest])


def failures_key(job: str, number: int) -> str:
    """The key of one of the tables of a job's failures, given the job's key."""
    return f"{job}-failures-{number}"


def overview_key(ledger_id: str) -> str:
    """The key of the overview's artifact. It names the ledger, as several may share a server."""
    return pages.OVERVIEW_PREFIX + ledger_id[:8]


def remember_link(home: Path, key: str, url: str) -> None:
    """Save a dashboard's URL for `status`, which does not ask Prefect."""
    if known_link(home, key) != url:
        with suppress(OSError):
            make_private_folder(pages.folder(home))
            write_private(pages.folder(home) / key, url)


def known_link(home: Path, key: str) -> str | None:
    with suppress(OSError, ValueError):
        return (pages.folder(home) / key).read_text(encoding="utf-8") or None
    return None


def note_review(home: Path, destination: str, *, exists: bool = True) -> None:
    """Remember whether a bucket has a review, so that showing the job needs no request to it."""
    if "://" in destination:
        location = f"{destination}/{REVIEW_FILE}" if exists else None
        if known_review(home, destination) != location:
            remember_link(home, job_key("review", destination), location or "")


def known_review(home: Path, destination: str) -> str | None:
    """Where the destination's review is, if this machine knows of one."""
    if "://" in destination:
        return known_link(home, job_key("review", destination))
    path = Path(destination, REVIEW_FILE)
    with suppress(OSError):
        return str(path) if path.is_file() else None
    return None
