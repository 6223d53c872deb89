"""The source as a run sees it: which files count, and how their bytes get here."""
