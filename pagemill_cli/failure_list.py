"""Failures, grouped by cause, as the terminal shows them."""

from collections.abc import Sequence

from pagemill.runs.failures import place, remedy
from pagemill.runs.outcome import FailureGroup
from pagemill.runs.summary import command, tally
from pagemill_cli.terminal import say


def say_groups(groups: Sequence[FailureGroup], word: str, *, stderr: bool = False) -> None:
    for group in groups:
        counts = tally({word: group.count, "dismissed": group.dismissed})
        say(f"\n{group.cause}: {counts}", "bold", stderr=stderr)
        for example in group.examples:
            say(f"  {place(example)}: {example['message']}", stderr=stderr)
        if (more := group.count + group.dismissed - len(group.examples)) > 0:
            say(f"  and {more:,} more", "dim", stderr=stderr)
        if advice := remedy(group.cause):
            say(f"  {advice}", "dim", stderr=stderr)


def say_failures(groups: Sequence[FailureGroup], destination: str, *, stderr: bool = False) -> None:
    say_groups(groups, "failed", stderr=stderr)
    if any(group.count for group in groups):
        say(f"\nOnce mended: {command('retry', destination)}", stderr=stderr)
        say(f"Accept them: {command('dismiss', destination)}", stderr=stderr)
