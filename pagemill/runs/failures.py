"""A failure in words: where it is, and what to do about it."""

from collections.abc import Mapping
from typing import Any

# For the causes whose messages come from a model or an engine, and so name no remedy themselves.
_REMEDIES = {
    "crash": "Look at the engine's log; more GPU memory or a lower --concurrency may help.",
    "internal": "Please report it, with the output of `pagemill --verbose retry`.",
}


def remedy(cause: str) -> str | None:
    return _REMEDIES.get(cause)


def place(failure: Mapping[str, Any]) -> str:
    key, number, index = failure["part"] or failure["key"], failure["number"], failure["index"]
    if failure["kind"] == "document":
        return str(key)
    if failure["id"] is not None:
        return f"{failure['key']} record {failure['id']} chunk {index}"
    if failure["kind"] == "chunk":
        holder = f" record {number}" if failure["part"] else f" page {number}" if number > 1 else ""
        return f"{key}{holder} chunk {index}"
    return f"{key} {failure['kind']} {number}"
