"""The kinds of job. Each says how to split a document, do a unit and assemble the result."""

from importlib import import_module

from pagemill.core.environment import Environment
from pagemill.kinds.base import Kind
from pagemill.settings import JobSettings


def build_kind(settings: JobSettings, environment: Environment) -> Kind:
    """Kind `x` is the class `XKind` in `x/kind.py`. Only the one in use is imported."""
    module = import_module(f"{__name__}.{settings.kind}.kind")
    kind: Kind = getattr(module, f"{settings.kind.title()}Kind")(settings, environment)
    return kind
