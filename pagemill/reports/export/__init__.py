"""Results in the shapes that other tools read."""

from pagemill.reports.export.exporting import FORMATS, Export, export

__all__ = ["FORMATS", "Export", "export"]
