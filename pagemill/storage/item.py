"""`Item`: a document as the source lists it, which is a file, a grouped folder or a part."""

from dataclasses import dataclass

from pagemill.storage import Entry


@dataclass(frozen=True, slots=True)
class Item:
    entry: Entry
    """For a grouped folder, a summary of its members. For a part, the stamp is its digest."""
    members: tuple[Entry, ...] = ()
    is_record_file: bool = False
    is_part: bool = False

    @property
    def files(self) -> tuple[Entry, ...]:
        return self.members or (self.entry,)
