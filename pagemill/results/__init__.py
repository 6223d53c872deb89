"""Reading a destination's results, without the ledger."""

from pagemill.results.destination import Results
from pagemill.results.document import Document
from pagemill.results.item import Item
from pagemill.results.omissions import Omissions

__all__ = ["Document", "Item", "Omissions", "Results"]
