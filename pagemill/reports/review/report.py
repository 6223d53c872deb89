"""Making the review's HTML file and writing it."""

import asyncio
import base64
import hashlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import resources

import jinja2

from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.core.unicode import sendable
from pagemill.destination.layout import REVIEW_FILE
from pagemill.reading import Results
from pagemill.reading.results import PATIENCE
from pagemill.reports.review.passages import passages
from pagemill.reports.review.pictures import Pictures, render_pages
from pagemill.reports.review.selection import Section, select
from pagemill.storage import Access, normalize, open_destination
from pagemill.storage.names import to_key


@dataclass(frozen=True)
class Review:
    location: str
    sections: list[Section]
    without_image: int

    def to_json(self) -> Json:
        counts = {s.name: {"shown": len(s.cards), "total": s.total} for s in self.sections}
        return {"location": self.location, **counts, "without_image": self.without_image}


def write_review(
    results: Results, output: str | None = None, sample: int = 30, limit: int = 50, seed: int = 0
) -> Review:
    """Write a review of up to `limit` failed results, as many doubtful, and `sample` others."""
    folder, key, access = _place(results, output)
    store = open_destination(folder, access, PATIENCE)
    sections = select(results, sample, limit, seed)
    pages = [card.item for section in sections for card in section.cards if card.item.is_page]
    pictures = asyncio.run(render_pages(results, pages)) if pages else {}
    store.write(key, sendable(_html(results, sections, pictures)).encode())
    if store.location != results.store.location:
        store.tidy()
    without_image = sum(isinstance(picture, str) for picture in pictures.values())
    return Review(f"{store.location.rstrip('/')}/{key}", sections, without_image)


def _place(results: Results, output: str | None) -> tuple[str, str, Access]:
    """The folder and the name to write the review under, and how to reach that folder."""
    if output is None:
        kms_key = results.job.settings.get("destination_kms_key")
        return results.store.location, REVIEW_FILE, replace(results.access, kms_key=kms_key)
    folder, _, name = normalize(output).rpartition("/")
    # The suffix also keeps a typing mistake from overwriting a result or an input.
    if not name.lower().endswith((".html", ".htm")):
        raise SettingsError(f"--output {output} is not an HTML file's name; end it with .html")
    return folder or "/", to_key(name), results.access


def _html(results: Results, sections: list[Section], pictures: Pictures) -> str:
    template, style, script = (
        resources.files(__package__).joinpath(f"report.{suffix}").read_text(encoding="utf-8")
        for suffix in ("html", "css", "js")
    )
    jinja = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return jinja.from_string(template).render(
        job=results.job,
        location=results.store.location,
        made=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        sections=sections,
        pictures=pictures,
        passages=passages,
        left_out=results.left_out.to_json(),
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def _hash(source: str) -> str:
    """Hash a script or style for the Content-Security-Policy, so that no other is allowed."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
