"""Command-line flags, layered so that the later of two replaces the earlier."""

import re
import shlex
import socket
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

import yaml

from pagemill.core.errors import SettingsError
from pagemill.engines.backends.base import Json, Start

_FLAG = re.compile(r"--?[A-Za-z]")
_recent_ports: deque[int] = deque(maxlen=256)


class Flags:
    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._aliases = aliases
        self._words: dict[str, list[str]] = {}

    def _name(self, word: str) -> str:
        name = re.sub("^--no-", "--", word.partition("=")[0].replace("_", "-"))
        return self._aliases.get(name, name)

    def set(self, flags: Mapping[str, object]) -> None:
        for flag, value in flags.items():
            if value is not None and value is not False:
                self._words[self._name(flag)] = [flag] if value is True else [flag, str(value)]

    def parse(self, words: Iterable[str]) -> Self:
        """Add a layer of command-line words. Each flag in it replaces its earlier uses."""
        layer: dict[str, list[str]] = {}
        name = None
        for word in words:
            if _FLAG.match(word):
                name = self._name(word)
            elif name is None:
                raise SettingsError(f"--engine-args must start with a flag, not with {word!r}")
            layer.setdefault(name, []).append(word)
        for name in layer:
            self._words.pop(name, None)
        self._words |= layer
        return self

    def values(self) -> dict[str, str | None]:
        """Each flag's last value, by its usual name."""
        return {name: _value(words[-1]) for name, words in self._words.items()}

    def words(self) -> list[str]:
        return [word for words in self._words.values() for word in words]


def split_words(engine_args: str | None) -> list[str]:
    try:
        return shlex.split(engine_args or "")
    except ValueError as error:
        raise SettingsError(f"--engine-args cannot be split into words: {error}") from None


def _value(word: str) -> str | None:
    return word.partition("=")[2] or None if _FLAG.match(word) else word


def config_file(
    start: Start, flag: str, defaults: Json | None = None, required: Json | None = None
) -> dict[str, str]:
    """Write a YAML file for `flag`: `defaults`, then the user's own file, then `required`."""
    theirs = read_config(start.user_flags.get(flag.replace("_", "-")))
    path = start.folder / "config.yaml"
    path.touch(0o600)
    path.write_text(yaml.safe_dump((defaults or {}) | theirs | (required or {})))
    return {flag: str(path)}


def read_config(path: str | None) -> Json:
    """The YAML file that --engine-args names, if it names one."""
    try:
        return dict(yaml.safe_load(Path(path).read_text()) or {}) if path else {}
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise SettingsError(
            f"cannot read {path}, which --engine-args names, as a YAML mapping "
            f"({type(error).__name__})"
        ) from None


def free_port() -> int:
    """A port that nothing listens on, and that no copy which is still starting was given."""
    # vLLM's API servers bind with SO_REUSEPORT, so two copies on one port would not notice it.
    for _ in range(100):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = int(probe.getsockname()[1])
        if port not in _recent_ports:
            break
    _recent_ports.append(port)
    return port
