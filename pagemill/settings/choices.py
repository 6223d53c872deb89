"""What `retry`, `dismiss` and `backfill` are to act on."""

from datetime import date
from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveInt

from pagemill.settings.fields import Settings, Strings


def _day(value: object) -> object:
    try:
        return value and date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError(f"{value!r} is not a date like 2026-01-31") from None


# Text, because Prefect's form makes an optional date clumsy.
Day = Annotated[str, BeforeValidator(_day)]


class FailureChoice(Settings):
    cause: Strings = Field(default_factory=list)
    """Only failures with this cause. May be repeated."""
    key: Strings = Field(default_factory=list)
    """Only keys that match this glob. May be repeated."""


class BackfillChoice(Settings):
    """A document must meet every condition that is given."""

    outdated: bool = False
    """Only results that an older recipe made."""
    since: Day = ""
    """Only files modified on or after this day, such as 2026-01-31."""
    until: Day = ""
    """Only files modified on or before this day."""
    include: Strings = Field(default_factory=list)
    """Only keys that match this glob. May be repeated."""
    exclude: Strings = Field(default_factory=list)
    """Leave out keys that match this glob. May be repeated."""
    key_list: Strings = Field(default_factory=list)
    """Only these keys."""
    cause: Strings = Field(default_factory=list)
    """Only documents that have a failure with this cause. May be repeated."""
    limit: PositiveInt | None = None
    """At most this many files, oldest in the ledger first."""
    sample: PositiveInt | None = None
    """This many files, chosen at random."""
    everything: bool = False
    """Redo the whole job. Needed when no other condition is given."""
    doubtful: bool = False
    """Only the pages that have doubts. A new reply is kept only if it is better supported."""

    def in_words(self) -> str:
        """The conditions that are given, as in `outdated; include a/*, b/*`."""
        words = []
        for name, value in self.model_dump(exclude_defaults=True).items():
            if isinstance(value, list):
                more = f" and {len(value) - 5:,} more" if value[5:] else ""
                value = ", ".join(value[:5]) + more
            words.append(name.replace("_", " ") + ("" if value is True else f" {value}"))
        return "; ".join(words)
