"""Finds and loads what other packages add to pagemill through entry points."""

import logging
from collections.abc import Callable, Collection, Iterator
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Generic, TypeVar

from pagemill.core.checks import Check
from pagemill.core.errors import SettingsError

logger = logging.getLogger(__name__)

ENGINE_GROUP = "pagemill.engines"
PROFILE_GROUP = "pagemill.profiles"

T = TypeVar("T")


@cache
def installed(group: str) -> dict[str, list[EntryPoint]]:
    """The group's entry points by name. None of them is imported."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        found.setdefault(entry.name, []).append(entry)
    return found


class Plugins(Generic[T]):
    """One group's plug-ins. Each is imported only when named, so a broken one harms no other job.

    `accept` gets an entry point's name and object, and returns the plug-in or raises.
    """

    def __init__(
        self, group: str, built_in: Collection[str], accept: Callable[[str, Any], T]
    ) -> None:
        self._group, self._built_in, self._accept = group, built_in, accept
        self._found: dict[str, T | None] = {}

    def find(self, name: str) -> T | None:
        """The plug-in with this name. None if there is none, or if the name is built in."""
        if name in installed(self._group) and name not in self._found:
            try:
                self._found[name] = self._load(name)
            except SettingsError as error:
                if name not in self._built_in:
                    raise
                # Installing a package must not change or stop the jobs that use a built-in name.
                logger.warning("%s", error)
                self._found[name] = None
        return self._found.get(name)

    def checks(self) -> Iterator[Check]:
        """Load each plug-in, for `doctor`."""
        for name in installed(self._group):
            try:
                self._load(name)
                yield Check("plug-in", True, self._describe(name))
            except SettingsError as error:
                yield Check("plug-in", False, error.problem or "", error.remedy)

    def _load(self, name: str) -> T:
        entry, *others = installed(self._group)[name]
        if name in self._built_in:
            problem = "is ignored, because pagemill has that name built in"
            remedy = "rename the entry point, or uninstall the package"
        elif others:
            problem, remedy = "is ambiguous", "uninstall all but one of these packages"
        else:
            try:
                return self._accept(name, entry.load())
            except (Exception, SystemExit) as error:
                problem = f"cannot be loaded ({type(error).__name__}: {error})"
                remedy = "repair or upgrade the package"
        raise SettingsError.with_remedy(f"{self._describe(name)}, {problem}", remedy)

    def _describe(self, name: str) -> str:
        packages = sorted(entry.dist.name for entry in installed(self._group)[name] if entry.dist)
        return f"{name} in {self._group}, from the package {' and the package '.join(packages)}"
