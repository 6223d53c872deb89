"""Key patterns, as `--include`, `--exclude` and `--key` take them."""

import fnmatch
import re
from collections.abc import Callable, Sequence


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a key matches any pattern.

    `*` crosses slashes, a folder stands for all that is in it, and a pattern without a slash
    matches at any depth. A pattern also matches itself, so a key can be given as it is.
    """
    literal = frozenset(patterns)
    forms = [fnmatch.translate(form) for pattern in patterns for form in _forms(pattern)]
    expression = re.compile("|".join(forms) or "(?!)")
    return lambda key: key in literal or expression.match(key) is not None


def _forms(pattern: str) -> set[str]:
    bare = pattern.removeprefix("./").strip("/")
    forms = {bare, bare.replace("/**/", "/").removeprefix("**/")}
    if "/" not in pattern.rstrip("/"):
        forms.add(f"*/{bare}")
    return forms | {f"{form}/*" for form in forms}
