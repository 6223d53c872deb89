"""The command line and environment that start an engine."""

import contextlib
import logging
import os
import secrets
import shutil
import tempfile
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from pagemill.core.capacity import usable_cpus
from pagemill.core.errors import SettingsError
from pagemill.core.messages import Image, Launch, Request
from pagemill.engines.backends.base import LocalEngine, Start
from pagemill.engines.backends.flags import Flags, free_port, read_config, split_words
from pagemill.engines.backends.shape import Shape, hub_shape, local_shape
from pagemill.engines.client.urls import is_loopback
from pagemill.engines.launch.gpus import Copy, Gpus, plan_copies
from pagemill.engines.launch.install import installed_executable
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)

PARALLEL_SIZES = ("tensor_parallel", "pipeline_parallel")
WITHHELD = (
    # A model's own code may run in the engine, and has no use for our credentials.
    *("PAGEMILL_", "PREFECT_", "PGPASS"),
    # Copies that shared this folder would report each other's load.
    "PROMETHEUS_MULTIPROC_DIR",
)
QUIET = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONUNBUFFERED": "1"}
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


@dataclass(frozen=True, repr=False)
class Invocation:
    argv: list[str]
    env: dict[str, str]
    url: str
    key: str


class Launcher:
    """Plans the copies of a model and how to start each. It refuses settings that cannot work."""

    def __init__(
        self, engine: LocalEngine, settings: ModelSettings, launch: Launch, sample: Request
    ) -> None:
        self.engine = engine
        self._settings, self.launch, self._sample = settings, launch, sample
        self._user_words = split_words(settings.engine_args)
        self._user_flags = Flags(engine.aliases).parse(self._user_words).values()
        self._model = settings.model or ""
        self._weights = os.path.expanduser(settings.model_path or self._model)  # noqa: PTH111 (it may be a URL)
        self._chosen = self._chosen_flags()
        self._sizes = {name: size for name in PARALLEL_SIZES if (size := self._size(name))}
        self._ranks = _count(self._chosen.get(engine.data_parallel_flag or ""))
        engine.check(settings)
        engine.body(sample)  # It raises if the engine lacks a field that requests need.
        self._check_safety()
        if self._needs_shape():
            self._check_shape(local_shape(self._model, self._weights))
        # A trial command, so that an engine refuses bad settings now and not at its start.
        with tempfile.TemporaryDirectory() as folder:
            self.invocation(Path(engine.executable), Copy(0, engine.name, Gpus(())), Path(folder))

    def _chosen_flags(self) -> dict[str, str | None]:
        """The flags from the user's YAML file, the profile, the settings and --engine-args."""
        flags = Flags(self.engine.aliases)
        # A wrapper may see files that we do not.
        with contextlib.suppress(SettingsError):
            config = read_config(self._user_flags.get(self.engine.config_flag or ""))
            flags.set({f"--{name}": value for name, value in config.items()})
        flags.parse(self.launch.args)
        flags.set(self._setting_flags(self._settings))
        flags.parse(self._user_words)
        return flags.values()

    def _setting_flags(self, settings: ModelSettings) -> dict[str, object]:
        return {flag: getattr(settings, name) for name, flag in self.engine.setting_flags.items()}

    def _size(self, name: str) -> int | None:
        flag = self.engine.setting_flags.get(name, "").replace("_", "-")
        return _count(self._chosen.get(flag)) or getattr(self._settings, name)

    def _needs_shape(self) -> bool:
        # With these flags, config.json no longer says what is split, or over how many GPUs.
        unknown = {"--hf-overrides", "--json-model-override-args", "--enable-dp-attention"}
        splits = self.engine.splits_evenly and self._gpus_each > 1
        return splits and not unknown & self._chosen.keys()

    def _check_shape(self, shape: Shape | None) -> None:
        if shape is None:
            return
        if {"--enable-expert-parallel", "--ep-size"} & self._chosen.keys():
            shape = replace(shape, expert_width=0)
        tensor, pipeline = (self._sizes.get(name, 1) for name in PARALLEL_SIZES)
        ranks = (self._ranks or 1) if self.engine.ranks_share_experts else 1
        shape.check(self._model, tensor, pipeline, tensor * ranks)

    @property
    def _gpus_each(self) -> int:
        return prod(self._sizes.values()) * (self._ranks or 1)

    def _check_safety(self) -> None:
        if not is_loopback(self._user_flags.get("--host") or "localhost"):
            raise SettingsError(
                "an engine that pagemill starts listens on loopback only; to share one, start it "
                "yourself and give --server"
            )
        needs_code = any(
            word.replace("_", "-") == "--trust-remote-code" for word in self.launch.args
        )
        allowed = self._settings.trust_remote_code or "--trust-remote-code" in self._user_flags
        if needs_code and not allowed:
            raise SettingsError(
                f"{self._settings.model} runs code that comes with it; to allow that, add "
                "--trust-remote-code"
            )

    def copies(self, gpus: Gpus) -> list[Copy]:
        """The engine processes to start on these GPUs. It may download the model's config.json."""
        settings = self._settings
        if self._needs_shape() and not local_shape(self._model, self._weights):
            revision = self._chosen.get("--revision") or settings.model_revision
            self._check_shape(hub_shape(self._weights, revision, settings.download_dir))
        # --engine-args win over the settings, so the engine's own data parallelism replaces ours.
        count = 1 if self._ranks else settings.data_parallel
        each = self._gpus_each
        if not self._sizes and self._chosen.keys() & set(self.engine.placement_flags):
            each = max(1, len(gpus.ids) // (count or 1))
        copies = plan_copies(self.engine.name, gpus, each, count, usable_cpus())
        if not count and (spare := gpus.ids[len(copies) * each :]):
            idle = replace(gpus, ids=spare)
            logger.warning("Each copy of the model takes %d GPUs, which leaves %s idle", each, idle)
        if len(copies) > 1 and not gpus.ids:
            logger.warning(
                "No GPU is visible, so all %d copies of the model share one device. If the engine "
                "has GPUs that nvidia-smi does not show here, name them in --gpus",
                len(copies),
            )
        return copies

    def invocation(self, executable: Path, copy: Copy, folder: Path) -> Invocation:
        """The command that starts one copy, with a new key and new ports each time."""
        settings = self._settings
        defaults = {
            name: getattr(self.launch, name)
            for name in ("context_length", "memory_share")
            if getattr(settings, name) is None and name not in self.engine.cannot
        }
        # The revision names the weights in the recipe; a path already says which they are.
        local = {"model_revision": None} if settings.model_path else {}
        settings = settings.model_copy(update=defaults | self._sizes | local)
        key = secrets.token_hex(24)
        start = Start(
            settings,
            self._model,
            self._weights,
            key,
            folder,
            self._sample,
            self._user_flags,
            ranks=self._ranks or 1,
            preprocessors=copy.preprocessors if _has_images(self._sample) else 1,
        )
        command = self.engine.command(start)

        flags = Flags(self.engine.aliases)
        flags.set({**command.flags, "--host": "127.0.0.1", "--port": free_port()})
        flags.parse(self.launch.args)
        flags.set(self._setting_flags(settings))
        flags.parse(self._user_words)
        if copy.number:
            # Only one copy can have a port that the user chose.
            ports = (name for name, value in self._chosen.items() if _count(value))
            flags.set({name: free_port() for name in ports if name.endswith("-port")})
        flags.set(command.final_flags)

        env = command.default_env | self._environment(executable) | command.env
        if copy.gpus.ids:
            env |= copy.gpus.environment()
        host, port = (flags.values()[name] or "" for name in ("--host", "--port"))
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        return Invocation([str(executable), *command.args, *flags.words()], env, url, key)

    def _environment(self, executable: Path) -> dict[str, str]:
        ours = (*WITHHELD, *(() if "s3://" in self._weights else ("AWS_",)))
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        # Engines compile kernels with tools from their own environment.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(executable.parent)])
        # A GPU's number should be nvidia-smi's, unless a scheduler has already chosen by number.
        if "CUDA_VISIBLE_DEVICES" not in env:
            env.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        loopback = ON_LOOPBACK if Path("/sys/class/net/lo").exists() else {}
        return loopback | dict(self.launch.env) | env | QUIET


def _count(value: str | None) -> int | None:
    return int(value) if value and value.isdecimal() else None


def _has_images(request: Request) -> bool:
    messages = () if isinstance(request.content, str) else request.content
    return any(isinstance(part, Image) for message in messages for part in message.content)


def find_executable(engine: LocalEngine, given: str | None, home: Path) -> Path:
    """The executable that --engine-path gives, or the installed one, or the one on PATH."""
    if given:
        if named := shutil.which(Path(given).expanduser() if given.startswith("~") else given):
            return Path(named).absolute()
        raise SettingsError(f"--engine-path {given} is not an executable file")
    if found := installed_executable(engine, home) or shutil.which(engine.executable):
        return Path(found).absolute()
    raise SettingsError.with_remedy(
        f"{engine.name} is not installed",
        f"{engine.how_to_install}, or give its executable as --engine-path",
    )
