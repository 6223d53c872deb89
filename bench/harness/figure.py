"""What a measurement gives."""

from dataclasses import dataclass


class Invalid(Exception):
    """A run did not do the work that it was timed for, so it gives no figure."""


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    note: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self):
        """None if it has no target."""
        if self.at_least is not None:
            return self.value >= self.at_least
        return None if self.at_most is None else self.value <= self.at_most

    def __str__(self):
        digits = 0 if abs(self.value) >= 1000 else 1 if abs(self.value) >= 10 else 2
        line = f"  {self.what:<58}{self.value:>9,.{digits}f} {self.unit:<9}"
        if self.met is not None:
            target = f"<= {self.at_most:g}" if self.at_least is None else f">= {self.at_least:g}"
            line += f" target {target}: {'met' if self.met else 'MISSED'}"
        return line.rstrip() + (f"\n      {self.note}" if self.note else "")
