"""Whether a document's result can be written, checked before any inference is spent on it."""

import os
from pathlib import Path

from db.documents import DocumentRow
from pagemill.core.errors import InputError
from pagemill.destination.layout import sidecar_path
from pagemill.storage.names import to_name
from tasks.runtime.run import Run


def check_paths(run: Run, document: DocumentRow) -> None:
    """Raise `InputError` if the result could not be written, or might overwrite the source."""
    for path in (sidecar_path(document.key), *(document.key + s for s in run.kind.suffixes)):
        if problem := run.destination.key_problem(path):
            raise InputError("output-path", f"its result cannot be written: {problem}")
    if not document.item.is_part and _links_into_destination(run, document.key):
        raise InputError(
            "output-path", "it is a link into the destination, so it could be overwritten; move it"
        )


def _links_into_destination(run: Run, key: str) -> bool:
    if run.source.location.startswith("s3://"):
        return False
    path = Path(run.source.location, "" if run.source.only else to_name(key))
    return path.is_symlink() and Path(os.path.realpath(path)).is_relative_to(
        run.destination.location
    )
