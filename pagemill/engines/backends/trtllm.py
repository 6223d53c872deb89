"""NVIDIA's TensorRT-LLM, through trtllm-serve."""

from typing import ClassVar

from pagemill.engines.backends.base import Command, Json, LocalEngine, Start
from pagemill.engines.backends.flags import config_file

PROMPT_LOOKUP = {"decoding_type": "NGram", "max_draft_len": 3, "max_matching_ngram_size": 4}


class Trtllm(LocalEngine):
    name = "trtllm"
    owner = "tensorrt_llm"
    executable = "trtllm-serve"
    how_to_install = "install NVIDIA's tensorrt_llm package or use its container"
    metrics_path = "/prometheus/metrics"
    gauges = ("trtllm_num_requests_running", "trtllm_num_requests_waiting")
    checks_model_name = False
    takes_key = False
    too_long = ("should not exceed max_num_tokens", "max_seq_len")
    config_flag = "--extra-llm-api-options"
    setting_flags: ClassVar = {
        "tensor_parallel": "--tp_size",
        "pipeline_parallel": "--pp_size",
        "context_length": "--max_seq_len",
        "memory_share": "--kv_cache_free_gpu_memory_fraction",
        "trust_remote_code": "--trust_remote_code",
    }
    cannot: ClassVar = {
        "quantization": "it follows the checkpoint, so name a quantized model",
    }
    aliases: ClassVar = {
        "--config": "--extra-llm-api-options",
        "--tensor-parallel-size": "--tp-size",
        "--pipeline-parallel-size": "--pp-size",
        "--moe-expert-parallel-size": "--ep-size",
    }

    def command(self, start: Start) -> Command:
        settings = start.settings
        options: Json = {"return_perf_metrics": True, "enable_iter_perf_stats": True}
        if settings.dtype:
            options["dtype"] = settings.dtype
        if settings.model_revision:
            options["revision"] = settings.model_revision
        if settings.prompt_lookup:
            options |= {"speculative_config": PROMPT_LOOKUP, "disable_overlap_scheduler": True}
        if start.sample.json_schema is not None:
            options["guided_decoding_backend"] = "xgrammar"
        env = {"TRTLLM_NO_USAGE_STATS": "1"}
        if settings.download_dir:
            env["HF_HUB_CACHE"] = settings.download_dir
        # A prompt must also fit in one batch, which by default holds 8192 tokens.
        batch = max(settings.context_length, 8192) if settings.context_length else None
        config = config_file(start, "--extra_llm_api_options", defaults=options)
        return Command([start.weights], {"--max_num_tokens": batch}, env, config)
