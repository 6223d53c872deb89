"""The JSON schema that replies must fit."""

import json
import re
from collections.abc import Iterator
from typing import NoReturn

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from pagemill.core.errors import ReplyError, SettingsError
from pagemill.core.types import Json

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class ReplySchema:
    def __init__(self, schema: Json) -> None:
        checker = validator_for(schema, default=Draft202012Validator)
        try:
            checker.check_schema(schema)
        except SchemaError as error:
            raise SettingsError(f"--json-schema is not a valid schema: {error.message}") from None
        # With a registry of its own, the validator fetches no URL that the schema names.
        self._validator = checker(schema, registry=Registry())
        for reference in _references(schema):
            try:
                self._validator.evolve(schema={"$ref": reference}).is_valid(None)
            except Unresolvable:
                raise SettingsError(
                    f"--json-schema refers to {reference!r}, which is not in it; put it in $defs"
                ) from None
        self.reminder = f"Reply with JSON alone, and make it fit this schema: {json.dumps(schema)}"

    def check(self, text: str, cut_off: bool) -> str:
        """The reply's JSON, without a code fence. Raises `ReplyError` if it does not fit."""
        if fenced := _FENCED.fullmatch(text.strip()):
            text = fenced[1].strip()
        try:
            value = json.loads(text, parse_constant=_refuse)
            error = best_match(self._validator.iter_errors(value))
        except (ValueError, RecursionError):
            message = "the reply is not JSON; ask for JSON in the prompt"
            if cut_off:
                message = "the reply's JSON was cut off at the token limit; raise --max-tokens"
            raise ReplyError("schema", message) from None
        if error:
            rule = "/".join(map(str, error.absolute_schema_path))
            message = f"the reply breaks the schema's rule {rule}; describe that in the prompt"
            raise ReplyError("schema", message)
        return text


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _references(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(schema.get("$ref"), str):
            yield schema["$ref"]
        schema = list(schema.values())
    if isinstance(schema, list):
        for item in schema:
            yield from _references(item)
