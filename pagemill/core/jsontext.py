"""JSON that is fast for ordinary values and exact for odd ones, such as lone surrogates."""

import json
from typing import Any

import orjson


def encode(value: Any, *, indent: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2 if indent else 0)
    except TypeError:
        return json.dumps(value, indent=2 if indent else None).encode()


def dumps(value: Any) -> str:
    return encode(value).decode()


def loads(text: str | bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return json.loads(text)


def lines(values: Any) -> bytes:
    """JSON Lines."""
    return b"".join(encode(value) + b"\n" for value in values)
