"""How an `Item` is stored in the columns of `documents`, and read back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from db.connection import storable
from pagemill.core import jsontext
from pagemill.storage import Entry
from pagemill.storage.item import Item
from pagemill.storage.store import Place, Step


def row_of(item: Item) -> dict[str, Any]:
    entry = item.entry
    members, size = list(map(_entry_to_json, item.members)), entry.size
    details: dict[str, Any] = {"labels": item.labels, "left_out": item.left_out}
    if place := entry.place:
        details["place"] = _place_to_json(place)
        # Documents are claimed in order of size. Members that can only be decompressed together
        # all get their package's size, so that they are claimed together.
        if any(step.kind == "decompress" or step.method for step in place.steps[:-1]):
            details["size"], size = size, place.package.size
    return {
        "key": entry.key,
        "size": size,
        "stamp": entry.stamp,
        "modified": entry.modified,
        "etag": entry.etag,
        "problem": storable(entry.problem),
        "members": jsontext.dumps(members) if members else None,
        "details": jsontext.dumps(details) if any(details.values()) else None,
        "metadata": metadata_of(item),
        "spooled": item.is_record_file,
    }


def metadata_of(item: Item) -> str | None:
    return None if item.metadata is None else jsontext.dumps(item.metadata)


def item_of(row: Any) -> Item:
    details = jsontext.loads(row.details) if row.details else {}
    size = details.get("size", row.size)
    place = _place_from_json(details["place"]) if "place" in details else None
    return Item(
        Entry(row.key, size, row.stamp, row.modified, row.etag, row.problem, place),
        tuple(map(_entry_from_json, jsontext.loads(row.members or "[]"))),
        row.spooled,
        is_part=row.parent_id is not None,
        labels=tuple(details.get("labels", ())),
        left_out=tuple(details.get("left_out", ())),
        metadata=jsontext.loads(row.metadata) if row.metadata else None,
    )


def _entry_to_json(entry: Entry) -> list[Any]:
    """Six fields, and its place as a seventh if it is in a package."""
    place = [_place_to_json(entry.place)] if entry.place else []
    return [entry.key, entry.size, entry.stamp, entry.modified, entry.etag, entry.problem, *place]


def _entry_from_json(fields: Sequence[Any]) -> Entry:
    entry = Entry(*fields[:6])
    return replace(entry, place=_place_from_json(fields[6])) if fields[6:] else entry


def _place_to_json(place: Place) -> list[Any]:
    steps = [list(step) for step in place.steps]
    return [_entry_to_json(place.package), place.container, steps, place.cause]


def _place_from_json(fields: Sequence[Any]) -> Place:
    package, container, steps, cause = fields
    return Place(_entry_from_json(package), container, tuple(Step(*step) for step in steps), cause)
