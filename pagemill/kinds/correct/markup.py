"""The parts of a text that are not prose, and that no edit may touch."""

import re
from bisect import bisect_left, bisect_right

from rapidfuzz.distance import Postfix, Prefix

_SIGNS = ("`", "~~~", "$", "\\", "://", "](", "<", "#", "**", "|", "> ", "- ", "* ", "---")
_MARKUP = re.compile(
    r"""
      ^[ ]{0,3}(```|~~~)(?s:.*?)(?:^[ ]{0,3}\1|\Z) | `[^`\s][^`\n]{0,200}(?<![ ])`(?!\w)
    | \$\$(?s:.{1,4000}?)\$\$ | \$[^\s$\d][^$\n]{0,200}(?<![ ])\$ | \\[(\[](?s:.{1,4000}?)\\[)\]]
    | https?://\S+ | \]\([^)\n]{0,2000}\) | </?[a-z]+\d?(?:[ ][^<>\n]{0,500})?/?> | <!--.{0,500}?-->
    | ^\#{1,6}[ ] | \*\* | ^[ ]*(?:>|[-*])[ ] | ^[-|: ]{3,}$ | ^\|.*\|[ \r]*$
    """,
    re.MULTILINE | re.VERBOSE,
)


class Markup:
    """Code, formulas, links, tags, table rows and Markdown's own marks."""

    def __init__(self, text: str) -> None:
        self._text = text
        present = any(sign in text for sign in _SIGNS)
        spans = [match.span() for match in _MARKUP.finditer(text)] if present else []
        self._starts = [start for start, _ in spans]
        self._ends = [end for _, end in spans]

    def is_touched(self, start: int, end: int, new: str) -> bool:
        """Whether putting `new` in place of `text[start:end]` would change any of it."""
        if not self._starts:
            return False
        old = self._text[start:end]
        alike = Prefix.similarity(old, new)
        end -= Postfix.similarity(old[alike:], new[alike:])
        return bisect_right(self._ends, start + alike) < bisect_left(self._starts, end)
