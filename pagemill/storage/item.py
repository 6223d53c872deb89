"""`Item`: a document as the source lists it, which is a file, a grouped folder or a part."""

from dataclasses import dataclass

from pagemill.core.types import Json
from pagemill.storage import Entry


@dataclass(frozen=True, slots=True)
class Item:
    entry: Entry
    """For a grouped folder, a summary of its members. For a part, the stamp is its digest."""
    members: tuple[Entry, ...] = ()
    is_record_file: bool = False
    is_part: bool = False
    labels: tuple[str | None, ...] = ()
    """Each member's printed label, where a METS file gives any."""
    left_out: tuple[str, ...] = ()
    """The keys of the images that a METS file does not take as pages."""
    metadata: Json | None = None
    """Its row in the `--metadata` table."""
    without_mets: tuple["Item", ...] = ()
    """The documents that its images would make but for METS. The ledger does not keep this."""

    @property
    def files(self) -> tuple[Entry, ...]:
        return self.members or (self.entry,)
