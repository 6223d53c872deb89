"""pagemill's own addresses on the local Prefect server: the list of all jobs, and reviews.

Commands leave what these need in a folder of the home, which the server reads.
"""

from contextlib import suppress
from pathlib import Path

from pagemill.services.files import make_private_folder

ALL_JOBS = "/pagemill"
REVIEWS = "/pagemill/review"
OVERVIEW_PREFIX = "pagemill-all-jobs-"


def folder(home: Path) -> Path:
    return home / "dashboards"


def offer_review(home: Path, key: str, review: str) -> str:
    """Let the server show the review at this path, and return its address there."""
    make_private_folder(folder(home))
    # A link and not a copy, so that the documents' text stays in DEST alone.
    with suppress(FileExistsError):
        (folder(home) / f"{key}.html").symlink_to(review)
    return f"{REVIEWS}/{key}"
