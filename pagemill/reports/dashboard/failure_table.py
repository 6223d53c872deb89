"""A job's failures as the rows of a table, which Prefect's UI can search."""

from collections.abc import Mapping
from typing import Any

from pagemill.core.types import Json
from pagemill.reports.dashboard.markdown import code, text, visible
from pagemill.reports.dashboard.snapshot import Snapshot
from pagemill.runs.failures import place

ROWS, MOST_TABLES = 10_000, 20
"""The UI loads a table whole, so a long list is split."""


def row(failure: Mapping[str, Any]) -> Json:
    return {
        # A record's id comes from its document, and nothing of that may reach Prefect.
        "Where": visible(place({**failure, "id": None})),
        "Cause": failure["cause"] + (" (dismissed)" if failure["dismissed"] else ""),
        "Message": visible(safe_message(failure["cause"], failure)),
    }


def heading(
    snapshot: Snapshot, number: int, has_more: bool, dashboard: str, following: str | None
) -> str:
    """The Markdown above the table of this number, counted from 1."""
    words = (
        f"The failures of {text(snapshot.settings.job_name)} at "
        f"{snapshot.when(snapshot.taken_at)}. **[Back to its dashboard]({dashboard})**."
    )
    if number > 1 or has_more:
        words += f" This table starts at failure {(number - 1) * ROWS + 1:,}."
    if following:
        when = " Those are brought up to date when the run ends." if snapshot.running else ""
        words += f" **[The next {ROWS:,}]({following})**.{when}"
    elif has_more:
        words += f" The rest are in {code('DEST/_pagemill/failures.jsonl')}."
    return words


def safe_message(cause: str, failure: Mapping[str, Any]) -> str:
    """A failure's message, unless it could reveal document text.

    A list of a record's fields does so if the record's table has no header row.
    """
    if cause in ("missing-field", "ambiguous-field"):
        return "name the right field with --text-field; `pagemill failures` lists the fields"
    return str(failure["message"] or "")
