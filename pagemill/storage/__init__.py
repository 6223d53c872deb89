"""Folders and S3 buckets behind one synchronous, thread-safe interface."""

from pagemill.storage.location import normalize, open_destination, open_source
from pagemill.storage.store import (
    CHANGING,
    Access,
    Entry,
    Fence,
    IncompleteListing,
    LeaseLost,
    Store,
)

__all__ = [
    "CHANGING",
    "Access",
    "Entry",
    "Fence",
    "IncompleteListing",
    "LeaseLost",
    "Store",
    "normalize",
    "open_destination",
    "open_source",
]
