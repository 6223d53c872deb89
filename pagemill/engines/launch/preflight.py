"""Checks before a job's engine starts. They can refuse the pinned build, and warn of others."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from pagemill.core.checks import Check
from pagemill.core.errors import SettingsError
from pagemill.core.messages import Launch
from pagemill.engines.backends.base import LocalEngine
from pagemill.engines.backends.flags import Flags, split_words
from pagemill.engines.backends.registry import ENGINES, engine_named
from pagemill.engines.launch.host import HostChecks, as_remarks, enforce, parse_version
from pagemill.engines.launch.install import installed_executable, pinned_version
from pagemill.settings import ModelSettings


def check_before_start(settings: ModelSettings, launch: Launch, home: Path) -> None:
    """Raise `SettingsError` if the engine cannot run on this machine. It takes a moment."""
    refusal = f"{settings.engine} cannot run {settings.model} on this machine:"
    enforce(checks_for(settings, launch, home), refusal)


def check_weights(settings: ModelSettings) -> None:
    """Refuse a --model-path that does not exist, unless a wrapper may see other folders."""
    path = settings.model_path
    if path and not (settings.engine_path or "://" in path or Path(path).expanduser().exists()):
        raise SettingsError(
            f"--model-path {path} does not exist on this machine; get the weights with "
            "`pagemill engine fetch`"
        )


def checks_for(settings: ModelSettings, launch: Launch, home: Path) -> list[Check]:
    """Compare this machine with what the job's engine and flags need."""
    engine = engine_named(settings.engine or "")
    if not engine.needs:
        return []
    installed = None if settings.engine_path else installed_executable(engine, home)
    other = None if installed else settings.engine_path or shutil.which(engine.executable)
    host = HostChecks(engine.needs, settings.gpus)
    if other and not host.gpus:
        return []  # It is a build for CPUs or AMD's GPUs, and these needs are not its own.

    flags = Flags(engine.aliases).parse(launch.args).parse(split_words(settings.engine_args))
    checks = [*host.of_machine(), *host.of_flags(flags.values())]
    if executable := installed or shutil.which(os.path.expanduser(other or "")):  # noqa: PTH111 (it may be a bare name)
        python = Path(executable).resolve().with_name("python")
        # A wrapper has no Python beside it. The pinned one's may be a link that is broken here.
        if os.path.lexists(python):
            checks += host.of_python(python)
    checks = as_remarks(checks) if other else checks + _version(engine, launch, home)
    return [replace(check, name=f"{check.name} for {engine.name}") for check in checks]


def checks_without_job(home: Path) -> list[Check]:
    """Check each installed engine. With none, remark on whether vLLM would run here."""
    installed = [name for name, engine in ENGINES.items() if installed_executable(engine, home)]
    checks = [
        check
        for name in installed or ["vllm"]
        for check in checks_for(ModelSettings.model_validate({"engine": name}), Launch(), home)
    ]
    return checks if installed else as_remarks(checks)


def _version(engine: LocalEngine, launch: Launch, home: Path) -> list[Check]:
    pinned = pinned_version(engine, home)
    if not (launch.since and () < parse_version(pinned) < parse_version(launch.since)):
        return []
    detail = f"this model needs {launch.since} or newer, and the pinned build is {pinned}"
    remedy = f"Give {engine.name} {launch.since}, or a wrapper of its container, as --engine-path."
    return [Check("version", False, detail, remedy)]
