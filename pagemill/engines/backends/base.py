"""What pagemill must know about an inference server. Each engine fills this in, in one file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pagemill.core.errors import SettingsError
from pagemill.core.messages import NgramGuard, Request
from pagemill.settings import ModelSettings
from pagemill.settings.fields import flag

Json = dict[str, Any]
Version = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What an engine's pinned build needs from the machine, besides a C compiler and Python.h."""

    cuda: int
    """The major version of CUDA that it was built for."""
    driver: int
    """The first NVIDIA driver branch that runs that CUDA."""
    capability: Version
    """The lowest compute capability that it has kernels for."""
    glibc: Version
    """The oldest glibc for which all its packages have wheels."""
    glibc_with_rust: Version | None = None
    """An older one that will do if packages may be compiled from their Rust source."""
    toolkit: bool = False
    """Whether it compiles CUDA kernels at every first start, with nvcc and a C++ compiler."""
    flag_generations: Mapping[tuple[str, str], tuple[int, ...]] = field(default_factory=dict)
    """The only major compute capabilities on which a flag with this value works."""


@dataclass(frozen=True)
class Start:
    """What one start of an engine is made from."""

    settings: ModelSettings
    """With the profile's defaults and the parallel sizes filled in."""
    model: str
    weights: str
    """A path on this machine, or a name to download."""
    key: str
    folder: Path
    """A private folder that lasts as long as the process."""
    sample: Request
    """A request of the kind that it will get."""
    user_flags: Mapping[str, str | None]
    """What --engine-args holds, by each flag's usual name."""
    ranks: int = 1
    """The size of the engine's own data parallelism, which only the user turns on."""
    preprocessors: int = 1
    """How many processes or threads should prepare images. 1 for work without images."""


@dataclass
class Command:
    """The part of a command line and its environment that is particular to one engine."""

    args: list[str]
    """What comes between the executable and the flags."""
    flags: dict[str, object]
    """True is a flag without a value; None and False leave it out."""
    env: dict[str, str] = field(default_factory=dict)
    final_flags: dict[str, str] = field(default_factory=dict)
    """Flags that already hold what the user gave for them."""
    default_env: dict[str, str] = field(default_factory=dict)
    """Variables for which the profile's value, or the user's own, wins."""


class Engine:
    """The OpenAI protocol, with the extensions that most engines share."""

    name: ClassVar[str]
    owner: ClassVar[str] = ""
    """Its `owned_by` in /v1/models."""
    health_path: ClassVar[str] = "/health"
    dead_statuses: ClassVar[tuple[int, ...]] = (503,)
    """What `health_path` answers while it loads, or once it has died."""
    metrics_path: ClassVar[str] = "/metrics"
    gauges: ClassVar[tuple[str, str] | None] = None
    """The metrics that count running and waiting requests."""
    checks_model_name: ClassVar[bool] = True
    """False if it answers to any name, with whatever model it has."""
    too_long: ClassVar[tuple[str, ...]] = ()
    """Phrases in the refusal of a request that does not fit the context."""
    unknown_model: ClassVar[tuple[str, ...]] = ()
    """Phrases for an unknown model, where the status does not say so."""
    queue_full: ClassVar = re.compile(r"(?i)queue is full|too many requests|currently busy")
    """Matches an error in a stream that means only that the server is busy."""
    seed_setting: ClassVar[tuple[str, str] | None] = None
    """The path and the field that tell whether it honours seeds, if it may not."""

    def body(self, request: Request) -> Json:
        """The request's fields, apart from the model, the prompt and the token limit."""
        sampling = request.sampling
        body: Json = {"temperature": sampling.temperature, "top_p": sampling.top_p}
        if sampling.top_k:
            body["top_k"] = sampling.top_k
        if sampling.seed is not None:
            body["seed"] = sampling.seed
        if sampling.stop:
            body["stop"] = list(sampling.stop)
        if request.keep_special_tokens:
            body["skip_special_tokens"] = False
        if request.thinking is not None and not isinstance(request.content, str):
            body["chat_template_kwargs"] = {"enable_thinking": request.thinking}
        if request.ngram_guard:
            body |= self.guard_fields(request.ngram_guard)
        if request.json_schema is not None:
            body |= self.schema_fields(dict(request.json_schema), isinstance(request.content, str))
        return body

    def guard_fields(self, guard: NgramGuard) -> Json:
        raise SettingsError(
            f"this model's profile needs an n-gram guard, which {self.name} servers do not have; "
            "use vllm or sglang, or a profile without the guard"
        )

    def schema_fields(self, schema: Json, raw: bool) -> Json:
        shape = {"name": "reply", "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": shape}}


class LocalEngine(Engine):
    """An engine that pagemill can also start."""

    executable: ClassVar[str]
    how_to_install: ClassVar[str]
    needs: ClassVar[Needs | None] = None
    """What its build in pins/ needs from the host. None if it has no such build."""
    kernel_download: ClassVar[tuple[Sequence[str], Mapping[str, str]] | None] = None
    """The arguments and variables with which that build downloads precompiled kernels."""
    setting_flags: ClassVar[Mapping[str, str]] = {}
    """The flag that takes each setting's value as it is."""
    cannot: ClassVar[Mapping[str, str]] = {}
    """The settings that it cannot honour, each with what to do instead."""
    data_parallel_flag: ClassVar[str | None] = None
    """Its own data parallelism. pagemill never passes it, and starts one process if a user does."""
    placement_flags: ClassVar[tuple[str, ...]] = ()
    """Flags with which a user lays the model over the GPUs. One process then gets them all."""
    config_flag: ClassVar[str | None] = None
    """The flag for a YAML file of further flags."""
    splits_evenly: ClassVar[bool] = True
    """Whether the parallel sizes must divide the model's dimensions."""
    ranks_share_experts: ClassVar[bool] = False
    """Whether its own data parallelism slices each expert over all ranks."""
    aliases: ClassVar[Mapping[str, str]] = {}
    """Other names of the flags that pagemill sets."""
    takes_key: ClassVar[bool] = True
    wrong_settings: ClassVar = re.compile(
        r"unrecognized arguments|(?<!CUDA error: )invalid (choice|argument)|error: argument"
        r"|No such option|RepositoryNotFound|RevisionNotFound|GatedRepo"
        r"|is not a local folder|trust_remote_code=True|Invalid repository ID"
    )
    """Matches the log of a start that would fail again with the same settings."""
    port_taken: ClassVar[str] = "already in use"
    """What its log says when another process has its port."""

    def command(self, start: Start) -> Command:
        """How to start it. The launcher adds --host, --port and `setting_flags`."""
        raise NotImplementedError

    def check(self, settings: ModelSettings) -> None:
        """Refuse the settings that are listed in `cannot`."""
        for name, remedy in self.cannot.items():
            value = getattr(settings, name)
            if value and not (name.endswith("_parallel") and value == 1):
                raise SettingsError.with_remedy(f"{self.name} cannot honour {flag(name)}", remedy)


def guard_parameters(guard: NgramGuard) -> Json:
    """The guard's parameters, as both vLLM's and SGLang's n-gram processors take them."""
    parameters: Json = {"ngram_size": guard.size, "window_size": guard.window}
    if guard.allowed_tokens:
        parameters["whitelist_token_ids"] = list(guard.allowed_tokens)
    return parameters
