"""The kinds of job. Each says how to split a document, do a unit and assemble the result.

A kind named `x` is the folder `x/`, with `TRAITS` in its `__init__.py` and the class `XKind` in its
`kind.py`. Its name is listed in `pagemill.settings.job.KindName`. Other code asks for its traits,
and never compares its name.
"""

from importlib import import_module
from typing import get_args

from pagemill.core.environment import Environment
from pagemill.kinds.base import Kind
from pagemill.kinds.traits import KindTraits
from pagemill.settings import JobSettings
from pagemill.settings.job import KindName


def traits_of(name: str) -> KindTraits:
    """The traits of the kind with this name. It imports nothing heavy."""
    if name not in get_args(KindName):  # `status` also lists the jobs of a newer version.
        return KindTraits(units="chunks")
    traits: KindTraits = import_module(f"{__name__}.{name}").TRAITS
    return traits


def build_kind(settings: JobSettings, environment: Environment) -> Kind:
    """Make the job's kind. The other kinds' code is not imported."""
    module = import_module(f"{__name__}.{settings.kind}.kind")
    kind: Kind = getattr(module, f"{settings.kind.title()}Kind")(settings, environment)
    return kind
