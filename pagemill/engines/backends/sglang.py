"""SGLang."""

import math
from typing import ClassVar

from pagemill.core.messages import NgramGuard
from pagemill.engines.backends.base import (
    Command,
    Json,
    LocalEngine,
    Needs,
    Start,
    guard_parameters,
)
from pagemill.engines.backends.flags import config_file
from pagemill.engines.backends.shape import DEEPSEEK_OCR_FAMILY

# A pickle by reference of sglang.srt.sampling.custom_logit_processor's
# DeepseekOCRNoRepeatNGramLogitProcessor: it holds those two names and no code.
NGRAM_PROCESSOR = (
    '{"callable": "80049559000000000000008c2a73676c616e672e7372742e73616d706c696e672e637573746f6d'
    "5f6c6f6769745f70726f636573736f72948c26446565707365656b4f43524e6f5265706561744e4772616d4c6f67"
    '697450726f636573736f729493942e"}'
)


class Sglang(LocalEngine):
    name = owner = executable = "sglang"
    how_to_install = "run `pagemill engine install sglang`"
    needs = Needs(
        cuda=13,
        driver=580,
        capability=(7, 5),
        glibc=(2, 34),
        toolkit=True,
        flag_generations={("--attention-backend", "fa3"): (8, 9)},
    )
    gauges = ("sglang:num_running_reqs", "sglang:num_queue_reqs")
    checks_model_name = False
    too_long = (
        "longer than the model's context length",
        "maximum context length",
        "max_completion_tokens is too large",
        "exceeds the maximum allowed length",
    )
    seed_setting = ("/server_info", "enable_deterministic_inference")
    data_parallel_flag = "--dp-size"
    config_flag = "--config"
    setting_flags: ClassVar = {
        "model_revision": "--revision",
        "tensor_parallel": "--tp-size",
        "pipeline_parallel": "--pp-size",
        "dtype": "--dtype",
        "quantization": "--quantization",
        "context_length": "--context-length",
        "memory_share": "--mem-fraction-static",
        "download_dir": "--download-dir",
        "trust_remote_code": "--trust-remote-code",
    }
    cannot: ClassVar = {
        "prompt_lookup": "its n-gram speculation does not read the prompt, so use vllm"
    }
    aliases: ClassVar = {
        "--model": "--model-path",
        "--tp": "--tp-size",
        "--pp": "--pp-size",
        "--dp": "--dp-size",
        "--ep": "--ep-size",
        "--expert-parallel-size": "--ep-size",
        "--tensor-parallel-size": "--tp-size",
        "--pipeline-parallel-size": "--pp-size",
        "--data-parallel-size": "--dp-size",
    }

    def command(self, start: Start) -> Command:
        flags: dict[str, object] = {
            "--model-path": start.weights,
            # In a request, what follows a colon names a LoRA adapter.
            "--served-model-name": start.model.replace(":", "-"),
            "--sampling-defaults": "openai",
            "--enable-metrics": True,
            "--log-level-http": "warning",
            "--enable-custom-logit-processor": start.sample.ngram_guard is not None,
            "--enable-deterministic-inference": start.settings.seed is not None,
        }
        # These models' images are prepared on the CPU. Most others' are prepared on the GPU,
        # where a second worker slows the model down, so SGLang is left to choose for them.
        if start.preprocessors > 1 and DEEPSEEK_OCR_FAMILY.search(start.model):
            flags["--mm-processor-worker-num"] = start.preprocessors
        # No variable takes the key, and every user of the machine can read a command line.
        config = config_file(start, "--config", required={"api-key": start.key})
        env = {"SGLANG_HOST_IP": "127.0.0.1"}
        if start.ranks == 1 and "--nnodes" not in start.user_flags:
            # PyTorch's rendezvous listens on every interface unless it is a file, and SGLang's
            # own data-parallel ranks cannot each be given one.
            env["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{start.folder}/rendezvous"
        defaults = {"SGLANG_WARMUP_TIMEOUT": str(math.ceil(start.settings.start_timeout))}
        return Command(["serve"], flags, env, config, defaults)

    def guard_fields(self, guard: NgramGuard) -> Json:
        return {"custom_logit_processor": NGRAM_PROCESSOR, "custom_params": guard_parameters(guard)}
