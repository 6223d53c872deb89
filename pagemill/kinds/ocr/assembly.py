"""Builds the pages of KEY.json and the text of KEY.md from finished units, and reads them back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from pagemill.core.blocks import Block
from pagemill.core.escaping import escape_inline, storable
from pagemill.core.types import Json
from pagemill.destination.sidecar_format import ErrorEntry, PageEntry
from pagemill.kinds.base import Finished
from pagemill.kinds.ocr.chaining import apply_chunks
from pagemill.kinds.ocr.edits import unedited
from pagemill.kinds.ocr.figures import PageFigures
from pagemill.kinds.ocr.markdown import to_markdown
from pagemill.kinds.ocr.page import Page
from pagemill.kinds.ocr.page_breaks import JoinedPages

_FALLBACKS = {
    "text-layer": "The text below is a fallback, from the page's embedded text.",
    "builtin": "The text below is a fallback, from the built-in reader.",
}


def page_entry(
    unit: Finished,
    chunks: Sequence[Finished] | None,
    figures: PageFigures,
    usual_method: str,
    running_heads: bool = False,
) -> PageEntry:
    """Build one page of KEY.json.

    `chunks` is None without chained correction. A failed page reports `usual_method`.
    """
    page = Page.from_json(unit.result)
    page = replace(page, warnings=[*page.warnings, *figures.warnings])
    write = partial(to_markdown, images=figures.links, running_heads=running_heads)
    fault = unit.error
    error = ErrorEntry(cause=fault.cause, message=storable(fault.message)) if fault else None
    fields: Json = {
        "number": unit.number,
        "status": "failed" if error else "done",
        "method": unit.method or usual_method,
        "recipe": unit.recipe,
        "error": error,
        **{name: unit.spec[name] for name in ("member", "label") if name in unit.spec},
        "text": write(page.blocks),
        **page.content(),
    }
    entry = cast(PageEntry, fields)
    if chunks is not None:
        _add_correction(entry, page, chunks, write)
    for place, link in figures.links.items():
        entry["blocks"][place]["image"] = link
    return entry


def _add_correction(
    entry: PageEntry,
    page: Page,
    chunks: Sequence[Finished],
    write: Callable[[Sequence[Block]], str],
) -> None:
    corrected, decisions = apply_chunks(page.blocks, chunks)
    blocks = replace(page, blocks=corrected).content()["blocks"]
    for block, before in zip(blocks, entry["blocks"], strict=True):
        if block != before:
            block["uncorrected"] = before["text"]
            if "markdown" in before:
                block["uncorrected_markdown"] = before["markdown"]
    text = write(corrected)
    entry |= {"text": text, "uncorrected": entry["text"], "blocks": blocks, "chunks": decisions}


def document_markdown(entries: Sequence[PageEntry]) -> str:
    """The pages' text, with what runs over a page's end joined. An edit stays as it was typed."""
    pages = JoinedPages()
    for entry in entries:
        if entry["error"] or "edit" in entry:
            pages.add_apart(_marker(entry), entry["text"])
        else:
            pages.add(entry)
    return pages.markdown


def _marker(entry: PageEntry) -> str:
    if not entry["error"] or "edit" in entry:
        return ""
    cause = escape_inline(entry["error"]["cause"])
    sequel = _FALLBACKS[entry["fallback"]] if entry["text"] else "Its text is missing."
    return f"> **[pagemill: page {entry['number']} failed ({cause})]** {sequel}"


def recover_pages(sidecar: Json) -> Iterator[Finished]:
    """The pages that were done. One that has been edited out of shape is read again."""
    pages = sidecar.get("pages")
    for entry in pages if isinstance(pages, list) else ():
        try:
            if entry["status"] == "done":
                # A member's label is from METS, and is added when KEY.json is written.
                name = "member" if "member" in entry else "label"
                spec = {name: entry[name]} if name in entry else {}
                result = Page.from_json({**unedited(entry)}).to_json()
                yield Finished(
                    "page", entry["number"], 0, spec, entry["method"], entry["recipe"], result
                )
        except (KeyError, TypeError, ValueError):
            continue
