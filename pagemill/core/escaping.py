"""Escapes a document's text for Markdown, with no more escapes than it needs."""

import html
import re

_UNWRITABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE_END = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_NOT_STORABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
"""What any of those three would match. One search for it clears nearly every text."""

_TAG_START = r"<(?=[A-Za-z/!?]|[^\s<>@]{1,64}@)"
_INLINE_MARKUP = re.compile(
    rf"""
    {_TAG_START} | &(?=\#?\w{{1,32}};)
    | \\(?=[!-/:-@\[-`{{-~]|$) | ` | (?<=\])\( | ~(?=~) | (?<=~)~
    """,
    re.VERBOSE | re.MULTILINE,
)
_STARS = re.compile(r"(?<=\S)\*+|\*+(?=[^\s*])")
_UNDERSCORES = re.compile(r"_+")
_MATHS_DOLLAR = re.compile(r"\$(?=[^\s$][^$]*(?<=\S)\$(?!\d)|\$)")
_LINE_MARKUP = re.compile(
    r"""^(?:
        (?=\#{1,6}(?:[ \t]|$) | > | [-+*](?:[ \t]|$) | \[(?:[^\]\\]|\\.){1,999}\]:
           | (?:[-=*_:|][ \t]*)+$)
        | \d{1,9}(?=[.)](?:[ \t]|$))
    )""",
    re.VERBOSE | re.MULTILINE,
)

INLINE_TAGS = "b|i|u|s|em|strong|sub|sup|br|code"
_UNSAFE = re.compile(
    rf"""
    (?P<escaped>\\[\\`\[\]()])
    | (?<!`)`(?P<code>[^`\n]{{1,500}})`(?!`)
    | <(?P<tag>/?(?i:{INLINE_TAGS}))\s*/?>
    | (?P<link>\]\((?:https?://|mailto:|\#)[^\s<>()`\\]*\))
    | (?P<bracket>{_TAG_START}) | (?P<target>\][(:]) | (?P<fence>`|~(?=~~)) | (?P<image>!\[)
    """,
    re.VERBOSE,
)
_MAY_BE_UNSAFE = re.compile(r"[`<[\]~]")
_ENTITIES = {"<": "&lt;", "&": "&amp;"}


def storable(text: str) -> str:
    """Clean text so that JSON, UTF-8 and Postgres all take it, with plain line ends."""
    if not _NOT_STORABLE.search(text):
        return text
    if _SURROGATE.search(text):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _UNWRITABLE.sub("", _LINE_END.sub("\n", text))


def escape(text: str) -> str:
    """Plain text as Markdown that shows the same characters."""
    lines = (line.strip() for line in escape_inline(text).split("\n"))
    return _LINE_MARKUP.sub(r"\g<0>\\", "\n".join(lines)).strip()


def escape_inline(text: str) -> str:
    """Like `escape`, for text that does not start a line."""
    text = _INLINE_MARKUP.sub(lambda m: _ENTITIES.get(m[0], "\\" + m[0]), storable(text))
    text = _MATHS_DOLLAR.sub(r"\\$", text)
    if len(_STARS.findall(text)) > 1:
        text = _STARS.sub(lambda m: r"\*" * len(m[0]), text)
    return _escape_underscores(text)


def _escape_underscores(text: str) -> str:
    """Leave alone what cannot start emphasis, such as snake_case and a form's blanks."""
    last = text.rfind("_")

    def escaped(run: re.Match[str]) -> str:
        before, after = text[run.start() - 1 : run.start()], text[run.end() : run.end() + 1]
        opens = after.strip() and not before.isalnum() and run.end() <= last
        return r"\_" * len(run[0]) if opens else run[0]

    return _UNDERSCORES.sub(escaped, text)


def disarm(markdown: str) -> str:
    """Sanitise untrusted Markdown: keep only plain styling tags and web links, and no images."""
    markdown = storable(markdown)
    return _UNSAFE.sub(_disarmed, markdown) if _MAY_BE_UNSAFE.search(markdown) else markdown


def _disarmed(match: re.Match[str]) -> str:
    match match.lastgroup:
        case "code" if re.search(r"<|\][(:]", match["code"]):
            # Whether backticks protect their content depends on the renderer and the context.
            inert = html.escape(match["code"], quote=False).replace("]", "&#93;")
            return f"<code>{inert}</code>"
        case "tag":
            return f"<{match['tag'].lower()}>"
        case "bracket":
            return "&lt;"
        case "target" | "image":
            return f"{match[0][0]}\\{match[0][1]}"
        case "fence":
            return "\\" + match[0]
    return match[0]


def inert_latex(latex: str) -> str:
    """Add spaces to a formula, so that a renderer without maths finds no tag or link in it."""
    return re.sub(rf"{_TAG_START}|\](?=[(:])|!(?=\[)", r"\g<0> ", " ".join(storable(latex).split()))
