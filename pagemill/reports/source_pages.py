"""Finds and opens the source pages that results were made from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pagemill.core.environment import Environment
from pagemill.destination.sidecar_format import SourceEntry
from pagemill.documents.pool import DocumentPool
from pagemill.kinds.ocr.passwords import pdf_passwords
from pagemill.reading import Results

_TIMEOUT = 120


def open_pool(results: Results) -> DocumentPool:
    """Document processes with the job's passwords, if its password file is on this machine."""
    settings = results.job.settings
    file = settings.get("password_file")
    is_here = file and Path(file).expanduser().is_file()
    return DocumentPool(
        passwords=pdf_passwords(Environment().pdf_password, file if is_here else None),
        open_timeout=max(_TIMEOUT, settings.get("open_timeout") or 0),
        render_timeout=max(_TIMEOUT, settings.get("render_timeout") or 0),
    )


def source_of(source: SourceEntry, page: Mapping[str, Any]) -> tuple[str, str | None, int]:
    """The key of the file that holds a page, its hash if known, and the page's index there."""
    if member := page.get("member"):
        return source["members"][member["index"]], None, member["page"] - 1
    return source["key"], source.get("sha256"), page["number"] - 1
