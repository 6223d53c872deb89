"""The command line and environment that start an engine."""

import os
import secrets
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from math import prod
from pathlib import Path

from pagemill.engines.base import LocalEngine, Start
from pagemill.engines.flags import Flags, free_port
from pagemill.engines.gpus import Gpus
from pagemill.engines.install import installed_executable
from pagemill.engines.messages import Launch, Request
from pagemill.engines.urls import is_loopback
from pagemill.errors import SettingsError
from pagemill.settings import ModelSettings

PARALLEL_SIZES = ("tensor_parallel", "pipeline_parallel", "data_parallel")
QUIET = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONUNBUFFERED": "1"}
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


@dataclass(frozen=True, repr=False)
class Invocation:
    argv: list[str]
    env: dict[str, str]
    url: str
    key: str
    gpus: int


class Launcher:
    """Refuses at once what the engine cannot honour."""

    def __init__(
        self, engine: LocalEngine, settings: ModelSettings, launch: Launch, sample: Request
    ) -> None:
        self.engine = engine
        self._settings, self._launch, self._sample = settings, launch, sample
        try:
            self._user_words = shlex.split(settings.engine_args or "")
        except ValueError as error:
            raise SettingsError(f"--engine-args cannot be split into words: {error}") from None
        given = Flags(engine.aliases)
        given.parse(self._user_words)
        self._user_flags = given.values()
        engine.check(settings)
        engine.body(sample)
        self._check_safety()
        with tempfile.TemporaryDirectory() as folder:
            self.invocation(Path(engine.executable), Gpus(()), Path(folder))

    def _check_safety(self) -> None:
        if not is_loopback(self._user_flags.get("--host") or "localhost"):
            raise SettingsError(
                "an engine that pagemill starts listens on loopback only; to share one, start it "
                "yourself and give --server"
            )
        needs_code = any(
            word.replace("_", "-") == "--trust-remote-code" for word in self._launch.args
        )
        allowed = self._settings.trust_remote_code or "--trust-remote-code" in self._user_flags
        if needs_code and not allowed:
            raise SettingsError(
                f"{self._settings.model} runs code that comes with it; to allow that, add "
                "--trust-remote-code"
            )

    def invocation(self, executable: Path, gpus: Gpus, folder: Path) -> Invocation:
        settings = self._settings
        sizes = self._parallel_sizes(len(gpus.ids))
        model = settings.model or ""
        weights = os.path.expanduser(settings.model_path or model)  # noqa: PTH111 (it may be a URL)
        defaults = {
            name: getattr(self._launch, name)
            for name in ("context_length", "memory_share")
            if getattr(settings, name) is None and name not in self.engine.cannot
        }
        # The revision names the weights in the recipe; a path already says which they are.
        local = {"model_revision": None} if settings.model_path else {}
        settings = settings.model_copy(update=defaults | sizes | local)
        key = secrets.token_hex(24)
        start = Start(settings, model, weights, key, folder, self._sample, self._user_flags)
        command = self.engine.command(start)

        flags = Flags(self.engine.aliases)
        flags.set({**command.flags, "--host": "127.0.0.1", "--port": free_port()})
        flags.parse(self._launch.args)
        flags.set(
            {flag: getattr(settings, name) for name, flag in self.engine.setting_flags.items()}
        )
        flags.parse(self._user_words)
        flags.set(command.final_flags)

        env = self._environment(executable, weights) | command.env
        if settings.gpus:
            env |= gpus.environment()
        host, port = (flags.values()[name] or "" for name in ("--host", "--port"))
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        used = prod(sizes.values()) if self.engine.fills_gpus_with else len(gpus.ids)
        argv = [str(executable), *command.args, *flags.words()]
        return Invocation(argv, env, url, key, min(used, len(gpus.ids)))

    def _parallel_sizes(self, gpus: int) -> dict[str, int]:
        """Those that were given, and the one that fills the remaining GPUs."""
        sizes: dict[str, int] = {}
        for name in PARALLEL_SIZES:
            flag = self.engine.setting_flags.get(name, "").replace("_", "-")
            given = self._user_flags.get(flag) or ""
            if size := int(given) if given.isdigit() else getattr(self._settings, name):
                sizes[name] = size
        needed = prod(sizes.values())
        if 0 < gpus < needed:
            raise SettingsError(
                f"the parallel sizes need {needed} GPUs, and {gpus} can be used; lower them or "
                "give more in --gpus"
            )
        filler = self.engine.fills_gpus_with
        if filler and filler not in sizes and gpus // needed > 1:
            sizes[filler] = gpus // needed
        return sizes

    def _environment(self, executable: Path, weights: str) -> dict[str, str]:
        # A model's own code may run in there, and has no use for our credentials.
        ours = ("PAGEMILL_", "PREFECT_", "PGPASS", *(() if "s3://" in weights else ("AWS_",)))
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        # Engines compile kernels with tools from their own environment.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(executable.parent)])
        loopback = ON_LOOPBACK if Path("/sys/class/net/lo").exists() else {}
        return loopback | dict(self._launch.env) | env | QUIET


def find_executable(engine: LocalEngine, given: str | None, home: Path) -> Path:
    if given:
        if named := shutil.which(Path(given).expanduser() if given.startswith("~") else given):
            return Path(named).absolute()
        raise SettingsError(f"--engine-path {given} is not an executable file")
    if found := installed_executable(engine, home) or shutil.which(engine.executable):
        return Path(found).absolute()
    raise SettingsError(
        f"{engine.name} is not installed; {engine.how_to_install}, or give its executable as "
        "--engine-path"
    )
