"""One finding of `pagemill doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool | None
    """None is a remark: worth knowing, and no reason to fail."""
    detail: str
    remedy: str | None = None
