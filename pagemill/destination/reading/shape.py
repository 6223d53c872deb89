"""What readers rely on in a KEY.json. Fields that they pass on unread are not checked."""

from typing import Annotated, Any, NotRequired

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from pagemill.core import jsontext
from pagemill.core.types import Json
from pagemill.destination.layout import FORMAT_VERSION


class _Error(TypedDict):
    cause: str
    message: str


class _Source(TypedDict):
    key: str


class _File(TypedDict):
    name: str
    sha256: str
    records: NotRequired[int]


class _Block(TypedDict):
    label: str
    box: Annotated[list[float], Field(min_length=4, max_length=4)]
    text: str


class _Page(TypedDict):
    number: int
    status: str
    text: str
    blocks: list[_Block]
    error: _Error | None


class _Sidecar(TypedDict):
    format_version: Annotated[int, Field(le=FORMAT_VERSION)]
    status: str
    source: _Source
    files: NotRequired[list[_File]]
    pages: NotRequired[list[_Page]]
    bad_line_count: NotRequired[int]
    error: NotRequired[_Error | None]


_SHAPE = TypeAdapter(_Sidecar)


def parse(data: bytes) -> Json | None:
    """None for JSON of another kind. `ValueError` if it is damaged or of a later version."""
    value: Any = jsontext.loads(data)
    if not isinstance(value, dict) or "format_version" not in value:
        return None
    _SHAPE.validate_python(value, strict=True)
    return value
