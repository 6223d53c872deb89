"""Preparing listed items for the ledger: keeping earlier groupings, and joining metadata."""

import logging
from dataclasses import replace

from db import documents
from pagemill.kinds import traits_of
from pagemill.runs.summary import command, counted
from pagemill.source.catalogue import Catalogue
from pagemill.source.file_names import is_image
from pagemill.source.listing import folder_of_document
from pagemill.source.records import formats
from pagemill.storage.item import Item
from pagemill.storage.ocr_results import is_ocr_result
from pagemill.storage.packages.names import is_package
from pagemill.storage.packages.store import PACKED
from tasks.runtime.run import Run

logger = logging.getLogger(__name__)


def is_regrouped(item: Item) -> bool:
    """Whether its METS file makes it another document than its folder alone would be."""
    return bool(item.without_mets) and [plain.entry.stamp for plain in item.without_mets] != [
        item.entry.stamp
    ]


class Intake:
    """Prepares a listing's batches, and at its end warns of what was skipped or unmatched."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._has_pages = traits_of(run.settings.kind).has_pages
        self._a_package = self._a_document = ""
        self._awaiting_backfill = 0

    async def prepare(self, batch: list[Item]) -> tuple[list[Item], dict[str, str]]:
        """The items to register, and the METS folder of each known document that has one."""
        run = self._run
        packages = [item.entry.key for item in batch if self._is_skipped_package(item)]
        books = [item for item in batch if is_regrouped(item)]
        keys = [*packages, *(plain.entry.key for book in books for plain in book.without_mets)]
        rows = await run.ledger(documents.by_key, run.job.id, keys) if keys else ()
        known = {row.key: row for row in rows if row.aside != "missing"}
        run.stats.packages_skipped += len(packages)
        self._a_package = self._a_package or next(iter(packages), "")
        # A package that was read as a book keeps its result if --unpack is left out.
        read = {key for key in packages if key in known and known[key].stamp.startswith(PACKED)}
        items: list[Item] = []
        mets_folders = {}
        for item in (item for item in batch if item.entry.key not in read):
            plain = item.without_mets if is_regrouped(item) else ()
            earlier = [known[each.entry.key] for each in plain if each.entry.key in known]
            waits = any(row.before_mets for row in earlier)
            self._awaiting_backfill += waits
            items += plain if waits else [item]
            for key in (each.entry.key for each in plain):
                if waits or (key in known and key != item.entry.key):
                    mets_folders[key] = folder_of_document(item)
        if run.catalogue:
            items = await run.io(self._with_rows, run.catalogue, items)
        return items, mets_folders

    def _is_skipped_package(self, item: Item) -> bool:
        is_file = not (item.members or is_ocr_result(item.entry))
        return not self._run.settings.unpack and is_file and is_package(item.entry.key)

    def _with_rows(self, catalogue: Catalogue, items: list[Item]) -> list[Item]:
        items = [replace(item, metadata=catalogue.row_for(item.entry.key)) for item in items]
        for item in items:
            if item.metadata is None and self._looks_readable(item):
                self._run.stats.documents_without_metadata += 1
                self._a_document = self._a_document or item.entry.key
        return items

    def _looks_readable(self, item: Item) -> bool:
        key = item.entry.key
        if self._has_pages:
            return bool(item.members) or is_image(key) or key.lower().endswith(".pdf")
        return item.is_record_file or formats.is_text_file(key)

    async def report(self, *, is_whole: bool) -> None:
        run, stats = self._run, self._run.stats
        if stats.packages_skipped:
            logger.warning(
                "Skipped %s (ZIP or TAR), such as %r. To read the files in them, add --unpack.",
                counted(stats.packages_skipped, "package"),
                self._a_package,
            )
        if self._awaiting_backfill:
            logger.warning(
                "This job read %s before pagemill took pages from METS files. To apply them: %s",
                counted(self._awaiting_backfill, "book"),
                command("backfill", run.settings.destination, "--outdated"),
            )
        if stats.documents_without_metadata:
            logger.warning(
                "--metadata has no row for %s, such as %r.",
                counted(stats.documents_without_metadata, "document"),
                self._a_document,
            )
        if run.catalogue and is_whole:
            stats.metadata_rows_unmatched, first = await run.io(run.catalogue.unmatched)
            if stats.metadata_rows_unmatched:
                rows = counted(stats.metadata_rows_unmatched, "row")
                logger.warning("--metadata has %s with no document, such as %s.", rows, first)
