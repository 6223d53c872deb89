"""PaddlePaddle's FastDeploy."""

import json
import os
from typing import ClassVar

from pagemill.core.errors import SettingsError
from pagemill.core.messages import Request
from pagemill.engines.backends.base import Command, Json, LocalEngine, Start
from pagemill.engines.backends.flags import free_port

SERVER_MODULE = "fastdeploy.entrypoints.openai.api_server"
PROMPT_LOOKUP = {"method": "ngram", "num_speculative_tokens": 5}


class Fastdeploy(LocalEngine):
    name = executable = "fastdeploy"
    owner = "FastDeploy"
    how_to_install = "install PaddlePaddle's fastdeploy-gpu package (not PyPI's `fastdeploy`)"
    dead_statuses = (304, 404, 503)
    gauges = ("fastdeploy:num_requests_running", "fastdeploy:num_requests_waiting")
    checks_model_name = False
    too_long = ("Input text is too long",)
    unknown_model = ("Unsupported model",)
    data_parallel_flag = "--data-parallel-size"
    config_flag = "--config"
    setting_flags: ClassVar = {
        "model_revision": "--revision",
        "tensor_parallel": "--tensor-parallel-size",
        "quantization": "--quantization",
        "context_length": "--max-model-len",
        "memory_share": "--gpu-memory-utilization",
    }
    cannot: ClassVar = {
        "pipeline_parallel": "use --tensor-parallel",
        "dtype": "it follows the checkpoint; --quantization takes wint4 or wint8",
        "trust_remote_code": "it runs only the models that it has built in",
    }

    def command(self, start: Start) -> Command:
        settings = start.settings
        flags: dict[str, object] = {
            "--model": start.weights,
            "--served-model-name": start.model,
            # Its own defaults, 2048 tokens and 8 sequences, fit no page and fill no GPU.
            "--max-model-len": 8192,
            "--max-num-seqs": 128,
            # Its default ports for these would collide with a second copy's.
            "--engine-worker-queue-port": ",".join(str(free_port()) for _ in range(start.ranks)),
            "--cache-queue-port": free_port() if start.ranks == 1 else None,
        }
        if settings.prompt_lookup:
            flags["--speculative-config"] = json.dumps(PROMPT_LOOKUP)
        if start.sample.json_schema is not None:
            flags["--guided-decoding-backend"] = "auto"
        # Its own log files may hold the key, so they go when it does.
        env = {"FD_API_KEY": start.key, "FD_LOG_DIR": str(start.folder)}
        env["FD_MODEL_SOURCE"] = os.environ.get("FD_MODEL_SOURCE", "HUGGINGFACE")
        if settings.download_dir:
            env["FD_MODEL_CACHE"] = settings.download_dir
        is_python = (settings.engine_path or "").rpartition("/")[2].startswith("python")
        return Command(["-P", "-m", SERVER_MODULE] if is_python else ["serve"], flags, env)

    def body(self, request: Request) -> Json:
        if request.keep_special_tokens:
            raise SettingsError(
                "this model's profile needs special tokens in the reply, which fastdeploy cannot "
                "keep; use vllm or sglang"
            )
        return super().body(request)
