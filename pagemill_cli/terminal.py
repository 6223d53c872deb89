"""Writing to the terminal. Keys and messages are data, and never markup or escape codes."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PACKAGES = ("pagemill", "db", "tasks", "flows", "pagemill_cli")


@cache
def console(stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def escape_controls(text: object) -> str:
    """Escape control characters, so that a file's name cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    console(stderr).print(Text(escape_controls(text), style), soft_wrap=True)


def say_error(error: Exception) -> None:
    say(f"error: {error}", "bold red", stderr=True)
    for note in getattr(error, "__notes__", ()):
        say(note, stderr=True)


def say_pairs(pairs: Mapping[str, str], *, stderr: bool = False) -> None:
    width = max(map(len, pairs), default=0)
    for name, value in pairs.items():
        line = Text.assemble((f"  {name:<{width}}  ", "dim"), escape_controls(value))
        console(stderr).print(line, soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        made.add_column(heading, overflow="fold")
    for row in rows:
        made.add_row(*(Text(escape_controls(f"{c:,}" if isinstance(c, int) else c)) for c in row))
    return made


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str), flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        prefix = f"{record.levelname.lower()}: " if is_warning else ""
        say(prefix + self.format(record), "bold yellow" if is_warning else "", stderr=True)


def show_logs(verbose: bool) -> None:
    """Send pagemill's log to stderr."""
    handler = _Handler()
    for package in map(logging.getLogger, _PACKAGES):
        package.setLevel(logging.DEBUG if verbose else logging.INFO)
        package.addHandler(handler)
        package.propagate = False
    # A library's own warnings are about what pagemill already waits out or reports.
    logging.getLogger().addHandler(logging.NullHandler())
