"""A prompt with `{field}` places."""

import json
import re

from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.source.records import fields

_PLACE = r"\{(\w[\w .-]*)\}"


class Template:
    """Fills `{field}` places. Other braces are text, and `{{` and `}}` work too."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._pattern = re.compile(rf"\{{\{{|\}}\}}|{_PLACE}" if "{{" in text else _PLACE)
        self.names = [name for name in self._pattern.findall(text) if name]
        if not self.names:
            raise SettingsError(
                "--template has no place to fill; write a field's name in single braces: {text}"
            )

    def fill(self, record: Json) -> str:
        def replacement(match: re.Match[str]) -> str:
            return _value(record, match[1]) if match[1] else match[0][0]

        return self._pattern.sub(replacement, self._text)


def _value(record: Json, name: str) -> str:
    value = fields.find(record, name)
    if value is fields.ABSENT:
        raise fields.missing(record, f"field {name!r}", "change --template, or add the field")
    if value is None:
        raise fields.wrong_type(name, value, "a value for --template")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
