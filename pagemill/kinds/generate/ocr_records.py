"""The record that stands for one result of an `ocr` job."""

from itertools import islice
from typing import BinaryIO

from pagemill.core.errors import InputError, NotADocument
from pagemill.core.types import Json
from pagemill.destination import sidecar_format
from pagemill.source.records.record import Record


def record_of(
    key: str, stream: BinaryIO, first_pages: int | None, *, with_metadata: bool
) -> Record:
    """Make a record of a KEY.json.

    It holds only what the model may be asked about, since a changed record is inferred again.
    """
    try:
        result = sidecar_format.parse(stream.read())
    except ValueError:
        message = "its KEY.json is damaged, or of a newer pagemill; backfill it in the `ocr` job"
        raise InputError("damaged", message) from None
    if result is None:
        raise NotADocument("not-records", "it is not a result of the `ocr` job")
    texts = (page["text"] for page in result.get("pages", ()) if page["text"].strip())
    if not (text := "\n\n".join(islice(texts, first_pages))):
        raise NotADocument("no-text", "the `ocr` job has no text for it")
    fields: Json = {"id": key, "key": key, "text": text}
    if with_metadata:
        fields["metadata"] = result.get("metadata") or {}
    return Record.of(fields)
