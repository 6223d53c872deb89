"""Error rates against true text."""

from pagemill.scoring.summary import score
from pagemill.scoring.truth import Truth

__all__ = ["Truth", "score"]
