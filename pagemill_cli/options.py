"""Command-line options, made from the settings models so that each is described once."""

import inspect
import json
import types
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pagemill.core import user_files
from pagemill.core.errors import SettingsError
from pagemill.settings.fields import flag

F = TypeVar("F", bound=Callable[..., Any])

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout.")]
Destination = Annotated[
    str, typer.Argument(metavar="DEST", help="The job's destination.", show_default=False)
]

_METAVARS = {
    "DURATION": ("timeout", "time_budget", "settle", "patience"),
    "GLOB": ("include", "exclude", "key"),
    "FILE": ("_file", "engine_path", "json_schema"),
    "DIR": ("_dir", "model_path"),
    "URL": ("server", "_endpoint"),
    "HH:MM": ("stop_at",),
    "DAY": ("since", "until"),
}


class Panel:
    """The options for some of a model's own fields, under one heading in --help."""

    def __init__(self, title: str, model: type[BaseModel], *, without: Iterable[str] = ()) -> None:
        self.title = title
        self.fields = {k: field for k, field in model.model_fields.items() if k not in set(without)}

    def take(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of its options that the user gave."""
        found = {name: values.get(name) for name in self.fields}
        return {k: v for k, v in found.items() if v is not None and v is not False and v != []}


def with_options(*panels: Panel) -> Callable[[F], F]:
    """Give a command the panels' options, which it receives in `**options`."""

    def decorate(command: F) -> F:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        made = [
            _parameter(name, field, panel.title)
            for panel in panels
            for name, field in panel.fields.items()
        ]
        command.__signature__ = signature.replace(parameters=own + made)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in own + made}
        return command

    return decorate


def _parameter(name: str, field: FieldInfo, panel: str) -> inspect.Parameter:
    """Make a field's option. Values stay text, for the settings model to parse."""
    value_type = _bare(field.annotation)
    is_list = get_origin(value_type) is list
    annotation = bool if value_type is bool else list[str] | None if is_list else str | None
    has_default = field.default and not field.default_factory
    option = typer.Option(
        flag(name),
        help=f"{field.description} Default: {_shown(name, field)}."
        if has_default
        else field.description,
        metavar=None if value_type is bool else _metavar(name, value_type),
        rich_help_panel=panel,
        show_default=False,
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if value_type is bool else None,
        annotation=Annotated[annotation, option],
    )


def _shown(name: str, field: FieldInfo) -> str:
    return f"{field.default}s" if name.endswith(_METAVARS["DURATION"]) else str(field.default)


def _bare(annotation: Any) -> Any:
    """Strip `| None` and `Annotated` from a type."""
    while get_origin(annotation) in (Union, types.UnionType, Annotated):
        annotation = get_args(annotation)[0]
    return annotation


def _metavar(name: str, value_type: Any) -> str:
    if get_origin(value_type) is Literal:
        return "|".join(get_args(value_type))
    by_name = (metavar for metavar, endings in _METAVARS.items() if name.endswith(endings))
    return next(by_name, {int: "N", float: "X"}.get(value_type, "TEXT"))


def json_schema(text: str) -> Any:
    """Parse a JSON schema that is given in place, or as the name of a file."""
    try:
        is_inline = text.lstrip().startswith("{")
        return json.loads(text if is_inline else user_files.decode(Path(text).read_bytes()))
    except OSError as error:
        raise SettingsError(f"--json-schema {text} cannot be read ({error.strerror})") from None
    except ValueError as error:
        raise SettingsError(f"--json-schema is not valid JSON: {error}") from None
