"""What the rest of pagemill needs to know about a kind of job, without loading the kind."""

from dataclasses import dataclass
from typing import Literal

STATUS_FIELD = "pagemill"
"""The field of a written record that says how its result was made."""


@dataclass(frozen=True)
class KindTraits:
    """The facts in which kinds differ. Each kind states them in its folder's `__init__.py`."""

    units: Literal["pages", "chunks"]
    """What its work is counted in."""
    text_suffix: str = ""
    """What is added to a key to name the file that holds the document's whole text."""
    result_field: str = ""
    """The field that a record gains. Empty for a kind that reads no record files."""
    corrects_source: bool = False
    """Whether a result is its source's text, corrected, so that the two can be compared."""
    segment_settings: tuple[str, ...] = ()
    """The settings that decide what a record file's segments hold. A change spools it again."""

    @property
    def has_pages(self) -> bool:
        """Whether its results are the `pages` of KEY.json, and not text files or records."""
        return self.units == "pages"
