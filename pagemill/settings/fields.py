"""The base class of all settings, and the value types that they share."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*(ms|min|[smhd])\s*"


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        # Most of these classes only lend their fields, and every command waits for their import.
        defer_build=True,
    )


def flag(name: str) -> str:
    """A setting's name on the command line."""
    return "--keys" if name == "keys_file" else "--" + name.replace("_", "-")


def parse_duration(value: object) -> object:
    """Seconds for `90`, `45s`, `30m` or `1h30m`."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        raise ValueError(f"{value!r} is not a duration; write it like 45s, 30m, 6h or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_AMOUNT, text))


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


_IN_A_FORM = WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "number"}]})
Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0), _IN_A_FORM]
Pause = Annotated[float, BeforeValidator(parse_duration), Field(ge=0), _IN_A_FORM]
Strings = Annotated[list[str], BeforeValidator(_as_list)]
