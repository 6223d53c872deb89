"""Error rates against true text."""

from pagemill.reports.scoring.summary import score
from pagemill.reports.scoring.truth import Truth

__all__ = ["Truth", "score"]
