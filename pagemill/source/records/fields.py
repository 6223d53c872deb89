"""Finding a record's fields by the names that users give."""

from collections.abc import Iterable
from typing import Any

from pagemill.core.errors import InputError
from pagemill.core.types import Json
from pagemill.core.unicode import printable

ABSENT: Any = object()

_MOST_LISTED = 20
_TYPE_NAMES = {type(None): "null", list: "a list", dict: "an object", bool: "true or false"}


def find(fields: Json, name: str) -> Any:
    """The value under a name in any letter case, or under a path like `page.text`, or `ABSENT`."""
    if name in fields:
        return fields[name]
    alike = [key for key in fields if key.strip().casefold() == name.casefold()]
    if len(alike) > 1:
        raise InputError(
            "ambiguous-field", f"{name!r} could be any of the fields {listing(alike)}; name one"
        )
    if alike:
        return fields[alike[0]]
    outer, dot, inner = name.partition(".")
    nested = find(fields, outer) if dot else None
    return find(nested, inner) if isinstance(nested, dict) else ABSENT


def has(fields: Json, name: str) -> bool:
    try:
        return find(fields, name) is not ABSENT
    except InputError:
        return True


def missing(fields: Json, what: str, remedy: str) -> InputError:
    present = f"its fields are {listing(fields)}" if fields else "it has no fields"
    return InputError("missing-field", f"the record has no {what} ({present}); {remedy}")


def wrong_type(name: str, value: object, expected: str) -> InputError:
    found = "text" if isinstance(value, str) else _TYPE_NAMES.get(type(value), "a number")
    return InputError("bad-field", f"the field {name!r} holds {found}; it must hold {expected}")


def listing(names: Iterable[str]) -> str:
    shown = [f"'{printable(name, 40)}'" for name in names]
    return ", ".join(shown[:_MOST_LISTED]) + (", …" if len(shown) > _MOST_LISTED else "")
