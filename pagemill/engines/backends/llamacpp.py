"""llama.cpp's llama-server."""

from pathlib import Path
from typing import ClassVar

from pagemill.core.errors import SettingsError
from pagemill.core.messages import Request
from pagemill.engines.backends.base import Command, Json, LocalEngine, Start

SLOTS = 4


class Llamacpp(LocalEngine):
    name = owner = "llamacpp"
    executable = "llama-server"
    how_to_install = "install llama.cpp, for example from conda-forge or Homebrew"
    gauges = ("llamacpp:requests_processing", "llamacpp:requests_deferred")
    checks_model_name = False
    too_long = ("exceeds the available context size",)
    placement_flags = ("--tensor-split", "--split-mode", "--device", "--main-gpu")
    splits_evenly = False
    cannot: ClassVar = {
        "dtype": "the GGUF file decides it",
        "quantization": "the GGUF file decides it, as in --model REPOSITORY:Q4_K_M",
        "memory_share": "give --n-gpu-layers in --engine-args",
        "trust_remote_code": "it runs no code that comes with a model",
    }
    aliases: ClassVar = {
        "-m": "--model",
        "-hf": "--hf-repo",
        "-a": "--alias",
        "-c": "--ctx-size",
        "-np": "--parallel",
        "-sm": "--split-mode",
        "-ts": "--tensor-split",
        "-dev": "--device",
        "-mg": "--main-gpu",
        "-sp": "--special",
    }

    def command(self, start: Start) -> Command:
        settings = start.settings
        flags = self._weights(start) | self._split(start)
        flags |= {"--alias": start.model, "--metrics": True}
        flags["--special"] = start.sample.keep_special_tokens
        if settings.context_length:
            # Its context size is shared out among the slots.
            given = start.user_flags.get("--parallel") or ""
            slots = int(given) if given.isdigit() else SLOTS
            flags |= {"--parallel": slots, "--ctx-size": settings.context_length * slots}
        if settings.prompt_lookup:
            flags["--spec-type"] = "ngram-simple"
        env = {"LLAMA_API_KEY": start.key}
        if settings.download_dir:
            env["LLAMA_CACHE"] = settings.download_dir
        return Command([], flags, env)

    def _weights(self, start: Start) -> dict[str, object]:
        path = Path(start.weights)
        if path.is_dir():
            return _files_in(path)
        if path.suffix == ".gguf" or path.is_file():
            return {"--model": path}
        if start.settings.model_revision:
            raise SettingsError(
                "llamacpp cannot download a --model-revision; get it with `pagemill engine fetch` "
                "and give --model-path"
            )
        return {"--hf-repo": start.weights}

    def _split(self, start: Start) -> dict[str, object]:
        rows, layers = start.settings.tensor_parallel or 1, start.settings.pipeline_parallel or 1
        if rows > 1 and layers > 1:
            raise SettingsError("llamacpp takes --tensor-parallel or --pipeline-parallel, not both")
        if not (start.settings.tensor_parallel or start.settings.pipeline_parallel):
            return {}
        mode = "row" if rows > 1 else "layer"
        return {"--split-mode": mode, "--tensor-split": ",".join("1" * rows * layers)}

    def body(self, request: Request) -> Json:
        # Left out, these two would be 40 and 0.05. Special tokens are a matter of --special.
        body = {"top_k": 0, "min_p": 0.0} | super().body(request)
        body.pop("skip_special_tokens", None)
        return body

    def schema_fields(self, schema: Json, raw: bool) -> Json:
        return {"json_schema": schema} if raw else super().schema_fields(schema, raw)


def _files_in(folder: Path) -> dict[str, object]:
    files = sorted(folder.glob("*.gguf"))
    projectors = [file for file in files if "mmproj" in file.name]
    models = [
        file
        for file in files
        if file not in projectors and ("-of-0" not in file.name or "-00001-of-" in file.name)
    ]
    if len(models) != 1:
        raise SettingsError(
            f"{folder} holds {len(models)} GGUF models; give one .gguf file as --model-path"
        )
    return {"--model": models[0], "--mmproj": projectors[0] if projectors else None}
