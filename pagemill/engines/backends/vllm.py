"""vLLM."""

import json
import math
from typing import ClassVar

from pagemill.core.errors import SettingsError
from pagemill.core.messages import NgramGuard
from pagemill.engines.backends.base import (
    Command,
    Json,
    LocalEngine,
    Needs,
    Start,
    guard_parameters,
)

PROMPT_LOOKUP = {
    "method": "ngram",
    "num_speculative_tokens": 5,
    "prompt_lookup_min": 2,
    "prompt_lookup_max": 5,
}


class Vllm(LocalEngine):
    name = owner = executable = "vllm"
    how_to_install = "run `pagemill engine install vllm`"
    needs = Needs(cuda=13, driver=580, capability=(7, 5), glibc=(2, 31), glibc_with_rust=(2, 28))
    # Its command line wants a device, and a login node has no GPU.
    kernel_download: ClassVar = (("download-kernels",), {"VLLM_TARGET_DEVICE": "cpu"})
    gauges = ("vllm:num_requests_running", "vllm:num_requests_waiting")
    too_long = ("maximum context length", "maximum model length", "greater than max_model_len")
    data_parallel_flag = "--data-parallel-size"
    config_flag = "--config"
    ranks_share_experts = True
    setting_flags: ClassVar = {
        "model_revision": "--revision",
        "tensor_parallel": "--tensor-parallel-size",
        "pipeline_parallel": "--pipeline-parallel-size",
        "dtype": "--dtype",
        "quantization": "--quantization",
        "context_length": "--max-model-len",
        "memory_share": "--gpu-memory-utilization",
        "download_dir": "--download-dir",
        "trust_remote_code": "--trust-remote-code",
    }
    aliases: ClassVar = {
        "-tp": "--tensor-parallel-size",
        "-pp": "--pipeline-parallel-size",
        "-dp": "--data-parallel-size",
        "-ep": "--enable-expert-parallel",
        "-asc": "--api-server-count",
        "-q": "--quantization",
        "-sc": "--speculative-config",
    }

    def command(self, start: Start) -> Command:
        flags: dict[str, object] = {
            "--served-model-name": start.model,
            # Or the model's generation_config.json would add to the recipe's sampling.
            "--generation-config": "vllm",
            "--disable-uvicorn-access-log": True,
        }
        # Each API server prepares images on one thread. Left alone, vLLM starts one for each rank.
        if start.preprocessors > start.ranks:
            flags["--api-server-count"] = start.preprocessors
        defaults = {
            # FlashInfer's sampler is compiled at the start, which needs the CUDA toolkit.
            "VLLM_USE_FLASHINFER_SAMPLER": "0",
            "VLLM_ENGINE_READY_TIMEOUT_S": str(math.ceil(start.settings.start_timeout)),
        }
        env = {"VLLM_API_KEY": start.key, "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
        if start.settings.prompt_lookup:
            if start.sample.ngram_guard:
                raise SettingsError(
                    "vllm cannot use --prompt-lookup together with this model's n-gram guard; "
                    "leave out --prompt-lookup"
                )
            flags["--speculative-config"] = json.dumps(PROMPT_LOOKUP)
        return Command(["serve", start.weights], flags, env, default_env=defaults)

    def guard_fields(self, guard: NgramGuard) -> Json:
        return {"vllm_xargs": guard_parameters(guard)}
