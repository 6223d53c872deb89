"""The export formats, one file each.

To add one, write `NAME.py` here with a function `write(results, documents, store) -> Written`, and
add its line to `FORMATS`. `store` is OUT, the folder or prefix to write to. A format's file is
imported only when it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pagemill.kinds.traits import KindTraits


@dataclass(frozen=True)
class Format:
    suits: Callable[[KindTraits], bool] = lambda traits: True
    """Whether it can hold the results of a kind."""
    row: str = "row"
    """What the summary calls one of the things that were written."""
    makes_folders: bool = False
    """Whether it writes into folders below OUT, where it could reach DEST or SOURCE."""


FORMATS = {
    "parquet": Format(),
    "dolma": Format(),
    "pages": Format(lambda traits: traits.has_pages, row="page", makes_folders=True),
    "chunks": Format(lambda traits: traits.has_pages, row="passage"),
    "pdf": Format(lambda traits: traits.has_pages, row="page", makes_folders=True),
    "alto": Format(
        lambda traits: traits.has_pages or traits.corrects_source, row="page", makes_folders=True
    ),
    "ecco": Format(lambda traits: traits.corrects_source),
}
