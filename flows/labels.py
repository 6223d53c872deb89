"""A run's counts as labels of its flow run, where a parent flow or an automation can read them.

A result would not do: reading one needs storage that both flows share.
"""

from pagemill.runs.outcome import Outcome

Labels = dict[str, str | bool | int | float]


def count_labels(outcome: Outcome) -> Labels:
    """Each number of `--json` by its path there, such as `pagemill.pages.done`."""
    report = outcome.as_json()
    return {
        f"pagemill.{section}.{name}": value
        for section in ("documents", "pages", "chunks", "run")
        for name, value in report[section].items()
        if isinstance(value, int | float)
    }
