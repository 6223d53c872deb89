"""Reading the results in a DEST without the ledger, for the reports and the Python API.

`Results` yields a `ResultDocument` for each KEY.json, and that yields a `ResultItem` for each page,
record or text file. The fields of KEY.json are in `pagemill.destination.sidecar_format`.
"""

from pagemill.reading.document import ResultDocument
from pagemill.reading.item import ResultItem
from pagemill.reading.omissions import Omissions
from pagemill.reading.results import Results

__all__ = ["Omissions", "ResultDocument", "ResultItem", "Results"]
