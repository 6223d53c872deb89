"""Results in the shapes that other tools read."""

from pagemill.export.exporting import FORMATS, Export, export

__all__ = ["FORMATS", "Export", "export"]
