"""Telling a renamed record file from a copy, for a kind that keeps files apart."""

from collections import defaultdict

from db import renames
from db.connection import Database
from db.documents import Document
from pagemill.core.errors import Fault, SourceChanged
from pagemill.source.hashing import HashingReader
from pagemill.storage import Store


def follow_rename(database: Database, source: Store, job_id: int, file: Document) -> None:
    """Let a new file reuse the results of one that had the same bytes and is gone."""
    if file.first_key or not (others := database.run(renames.candidates, job_id, file)):
        return
    try:
        with source.open(file.item.entry) as stream:
            content_hash = HashingReader(stream).sha256()
    except (Fault, SourceChanged):
        return  # Spooling meets the same, and reports it.
    by_first_key = defaultdict(list)
    for other in others:
        if other.content_hash == content_hash:
            by_first_key[other.first_key or other.key].append(other)
    for first_key, holders in by_first_key.items():
        if any(source.stat(holder.key) for holder in holders):
            continue
        if database.run(renames.inherit, job_id, file, first_key, [h.id for h in holders]):
            return
