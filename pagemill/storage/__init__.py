"""Folders and S3 buckets behind one synchronous, thread-safe interface."""

from pagemill.storage.location import normalize, open_destination, open_source
from pagemill.storage.store import (
    CHANGING,
    Access,
    ClaimLost,
    Entry,
    Fence,
    IncompleteListing,
    Store,
)

__all__ = [
    "CHANGING",
    "Access",
    "ClaimLost",
    "Entry",
    "Fence",
    "IncompleteListing",
    "Store",
    "normalize",
    "open_destination",
    "open_source",
]
