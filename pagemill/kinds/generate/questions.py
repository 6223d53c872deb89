"""What a record asks of the model."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pagemill.core.errors import InputError, SettingsError
from pagemill.core.messages import Message
from pagemill.core.types import Json
from pagemill.core.unicode import sendable
from pagemill.settings import JobSettings
from pagemill.source.records import fields

_FIELDS = ("prompt", "messages", "turns")
_ROLES = ("system", "developer", "user", "assistant", "tool")
_MESSAGES = 'a list like [{"role": "user", "content": "..."}]'
_PLACE = r"\{(\w[\w .-]*)\}"


@dataclass(frozen=True)
class Question:
    opening: str | tuple[Message, ...]
    """A conversation, or a string for a raw completion."""
    later_turns: tuple[str, ...] | None = None
    """For a record with `turns`: the user's turns after the one in `opening`."""


class _Template:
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
            return _field_text(record, match[1]) if match[1] else match[0][0]

        return self._pattern.sub(replacement, self._text)


def _field_text(record: Json, name: str) -> str:
    value = fields.find(record, name)
    if value is fields.ABSENT:
        raise fields.missing(record, f"field {name!r}", "change --template, or add the field")
    if value is None:
        raise fields.wrong_type(name, value, "a value for --template")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class QuestionReader:
    def __init__(self, settings: JobSettings) -> None:
        if settings.template is not None and settings.text_field:
            raise SettingsError("--template names its own fields; leave out --text-field")
        self._template = None if settings.template is None else _Template(settings.template)
        self._names = (settings.text_field,) if settings.text_field else _FIELDS
        self._system = settings.system_prompt

    def fits(self, record: Json) -> bool:
        if self._template:
            return all(fields.has(record, name) for name in self._template.names)
        return any(fields.has(record, name) for name in self._names)

    def read(self, record: Json) -> Question:
        """Raises `InputError` if the record holds no question, or more than one."""
        if self._template:
            return Question(self._chat([Message("user", sendable(self._template.fill(record)))]))
        name, value = self._field(record)
        form = name.lower()
        if form in ("messages", "turns") and isinstance(value, str):
            # A table's cell holds a list as JSON text.
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if form not in _FIELDS and isinstance(value, list):
            form = "turns" if isinstance(value[0], str) else "messages"
        if form == "messages":
            return Question(self._chat(_messages(name, value)))
        if form == "turns":
            first, *later = _turns(name, value)
            return Question(self._chat([Message("user", first)]), tuple(later))
        if not isinstance(value, str):
            raise fields.wrong_type(name, value, "text")
        return Question(sendable(value))

    def _field(self, record: Json) -> tuple[str, Any]:
        values = {name: fields.find(record, name) for name in self._names}
        filled = [name for name in values if values[name] not in (fields.ABSENT, None, "", [])]
        if not filled:
            remedy = "name the field with --text-field, or build prompts with --template"
            raise fields.missing(record, "filled " + " or ".join(map(repr, values)), remedy)
        if len(filled) > 1:
            raise InputError(
                "ambiguous-field",
                f"the record has {' and '.join(map(repr, filled))}; choose with --text-field",
            )
        return filled[0], values[filled[0]]

    def _chat(self, messages: list[Message]) -> tuple[Message, ...]:
        if self._system and messages[0].role not in ("system", "developer"):
            return (Message("system", self._system), *messages)
        return tuple(messages)


def _turns(name: str, value: object) -> list[str]:
    if not isinstance(value, list) or not value or not all(isinstance(t, str) for t in value):
        raise InputError("bad-field", f"the field {name!r} must hold a list of texts")
    return [sendable(turn) for turn in value]


def _messages(name: str, value: object) -> list[Message]:
    if not isinstance(value, list) or not value:
        raise fields.wrong_type(name, value, _MESSAGES)
    messages = []
    for number, item in enumerate(value, 1):
        given = item if isinstance(item, dict) else {}
        role = str(fields.find(given, "role")).lower()
        content = _text(fields.find(given, "content"))
        if role not in _ROLES or content is None or given.get("tool_calls"):
            raise InputError(
                "bad-field",
                f"message {number} in {name!r} needs a role (system, user or assistant) and text "
                f"as its content, without images or tool calls: {_MESSAGES}",
            )
        messages.append(Message(role, sendable(content)))
    return messages


def _text(content: object) -> str | None:
    """A message's content, given as a string or as a list of text parts."""
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else None for part in content]
        texts = [part for part in parts if isinstance(part, str)]
        return "\n".join(texts) if len(texts) == len(parts) else None
    return content if isinstance(content, str) else None
