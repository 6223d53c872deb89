"""The fields of KEY.json, the "sidecar" that describes one document's result.

Writers and readers share these types, and docs/results.md says what each field means. They are
plain dictionaries at run time, so they cost a writer nothing. A field that is added later must be
`NotRequired`, since results that were written before it must still open.
"""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, NotRequired, cast

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from pagemill.core import jsontext
from pagemill.core.types import Json
from pagemill.destination.layout import FORMAT_VERSION

WARNING = "warning"
"""The cause of a doubt that only repeats one of its page's warnings."""


class ErrorEntry(TypedDict):
    cause: str
    message: str


class BadLineEntry(ErrorEntry):
    line: int


class SourceEntry(TypedDict):
    key: str
    size: int
    modified: str
    etag: NotRequired[str]
    sha256: NotRequired[str | None]
    members: NotRequired[list[str]]


class FileEntry(TypedDict):
    """A file that belongs to the result. Readers use it only while its hash matches."""

    name: str
    sha256: str
    size: int
    # The rest is for the parts of a record file.
    records: NotRequired[int]
    segment: NotRequired[str]
    status: NotRequired[str]
    recipe: NotRequired[str]


class BlockEntry(TypedDict):
    label: str
    box: Annotated[list[float], Field(min_length=4, max_length=4)]
    text: str
    level: NotRequired[int]
    markdown: NotRequired[str]
    image: NotRequired[str]
    uncorrected: NotRequired[str]
    uncorrected_markdown: NotRequired[str]


class DoubtEntry(ErrorEntry):
    box: NotRequired[Annotated[list[float], Field(min_length=4, max_length=4)]]


class PageContent(TypedDict):
    """The part of a page that holds for any document with the same page in it."""

    width: float | None
    height: float | None
    unit: str | None
    rotation: int | None
    reason: str | None
    warnings: list[str]
    confidence: NotRequired[float | None]
    doubts: NotRequired[list[DoubtEntry]]
    language: NotRequired[str | None]
    fallback: NotRequired[str]
    blocks: list[BlockEntry]
    dropped: NotRequired[str]


class EditEntry(TypedDict):
    at: str
    replaced: Json
    """The page's blocks, confidence, doubts and warnings as they were before the edit."""


class PageEntry(PageContent):
    number: int
    status: str
    method: str
    recipe: str
    error: ErrorEntry | None
    member: NotRequired[Json]
    label: NotRequired[str]
    text: str
    uncorrected: NotRequired[str]
    chunks: NotRequired[list[Json]]
    unedited: NotRequired[str]
    edit: NotRequired[EditEntry]


class Sidecar(TypedDict):
    """A whole KEY.json. A corrected text file's also has the fields of a record's status."""

    format_version: Annotated[int, Field(le=FORMAT_VERSION)]
    kind: str
    status: str
    source: SourceEntry
    written_at: str
    recipe: str
    files: list[FileEntry]
    error: NotRequired[ErrorEntry | None]
    usage: NotRequired[Json]
    metadata: NotRequired[Json]
    # For a document that has pages.
    text_sha256: NotRequired[str]
    pages: NotRequired[list[PageEntry]]
    skipped_members: NotRequired[list[str]]
    # For a record file.
    records: NotRequired[int]
    bad_line_count: NotRequired[int]
    bad_lines: NotRequired[list[BadLineEntry]]
    encoding: NotRequired[str]


def doubts_of(page: Mapping[str, Any]) -> list[DoubtEntry]:
    """A page's doubts, with one for each warning. An older page lists only the warnings."""
    doubts: list[DoubtEntry] = page.get("doubts") or []
    said = {doubt["message"] for doubt in doubts}
    unsaid = (warning for warning in page.get("warnings") or () if warning not in said)
    return [*doubts, *(DoubtEntry(cause=WARNING, message=warning) for warning in unsaid)]


def parse(data: bytes) -> Sidecar | None:
    """Read a KEY.json, keeping any fields that are unknown here. None for JSON of another sort.

    Raises `ValueError` if it is damaged or of a later format version.
    """
    value: Any = jsontext.loads(data)
    if not isinstance(value, dict) or "format_version" not in value:
        return None
    _validator().validate_python(value, strict=True)
    return cast(Sidecar, value)


@cache
def _validator() -> TypeAdapter[Sidecar]:
    return TypeAdapter(Sidecar)
