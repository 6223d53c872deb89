"""What a package needs to add a model profile or an engine. See docs/plugins.md.

These names stay importable from here. The modules that define them may move.
"""

from pagemill.core.messages import Launch, Sampling
from pagemill.engines.backends.base import Command, LocalEngine, Start
from pagemill.kinds.ocr.profile import Profile

__all__ = ["Command", "Launch", "LocalEngine", "Profile", "Sampling", "Start"]
