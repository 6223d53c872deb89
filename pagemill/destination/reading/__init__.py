"""Reading a destination's results, without the ledger."""

from pagemill.destination.reading.document import Document
from pagemill.destination.reading.item import Item
from pagemill.destination.reading.omissions import Omissions
from pagemill.destination.reading.results import Results

__all__ = ["Document", "Item", "Omissions", "Results"]
