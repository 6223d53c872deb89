"""`Doubt`: a reason to think that a page's text is not what the page shows."""

from dataclasses import dataclass

from pagemill.core.blocks import Box


@dataclass(frozen=True)
class Doubt:
    cause: str
    """A short name to group by, such as `skipped-text`. Results store it, so never reword one."""
    message: str
    """One sentence for a person. It may reach logs and Prefect, so it never quotes the page."""
    box: Box | None = None
    """Where on the page, if that is known."""
