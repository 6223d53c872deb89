"""What each real server puts on the wire, for the scripted engine to imitate."""

from dataclasses import dataclass

import orjson

ERROR_TYPES = {400: "BadRequestError", 404: "NotFoundError", 503: "SERVICE_UNAVAILABLE"}

TRTLLM_FIELDS = {
    *("model", "messages", "prompt", "max_tokens", "temperature", "top_p", "top_k", "min_p"),
    *("seed", "stop", "stream", "stream_options", "skip_special_tokens", "response_format"),
    *("chat_template_kwargs", "repetition_penalty", "add_special_tokens"),
}


@dataclass(frozen=True)
class Wire:
    owner: str
    gauges: tuple[str, str] | None
    """The metrics that count running and waiting requests."""
    too_long: str
    metrics_path: str = "/metrics"
    reasoning: str = "reasoning_content"
    flat_errors: bool = False
    early_headers: bool = True
    """Whether the 200 goes out before the request leaves the queue."""
    client_fault: int = 400
    unknown_model: tuple[int, str] | None = None
    overload: tuple[int, str] = (503, "The engine is currently busy")

    def error(self, status, message, in_stream=False):
        kind = ERROR_TYPES.get(status, "InternalServerError")
        fields = {"message": message, "type": kind, "param": None, "code": status}
        if self.flat_errors:
            fields = {"object": "error", **fields}
        if status == 401:
            return {"error": "Unauthorized"}
        if status == 429 and self.owner == "FastDeploy":
            return {"detail": message}
        return fields if self.flat_errors and not in_stream else {"error": fields}

    def card(self, model, context):
        card = {"id": model, "object": "model", "created": 1, "owned_by": self.owner}
        if self.owner == "llamacpp":
            card["meta"] = {"n_ctx": context}
        elif self.owner in ("vllm", "sglang", "FastDeploy"):
            card |= {"root": model, "parent": None, "max_model_len": context}
        return card

    def overflow(self, prompt, wanted, context):
        """The refusal of a request that does not fit, if this server refuses it."""
        if self.owner == "vllm" and wanted > context:
            return (
                f"max_tokens={wanted} cannot be greater than max_model_len={context}. Please "
                f"request fewer output tokens. (parameter=max_tokens, value={wanted})"
            )
        if self.owner == "sglang" and wanted > context:
            return (
                f"max_completion_tokens is too large: {wanted}.This model supports at most "
                f"{context} completion tokens."
            )
        if prompt >= context:
            return self.too_long.format(prompt=prompt, context=context, over=context + 1)
        if self.owner == "sglang" and prompt + wanted > context:
            return (
                f"Requested token count exceeds the model's maximum context length of {context} "
                f"tokens. You requested a total of {prompt + wanted} tokens: {prompt} tokens from "
                f"the input messages and {wanted} tokens for the completion."
            )
        return None


WIRES = {
    "vllm": Wire(
        "vllm",
        ("vllm:num_requests_running", "vllm:num_requests_waiting"),
        "This model's maximum context length is {context} tokens. However, your prompt contains "
        "at least {over} input tokens, which exceeds this limit even without any output tokens. "
        "Please reduce the length of the input prompt. (parameter=input_tokens, value={over})",
        reasoning="reasoning",
        unknown_model=(404, "The model `{}` does not exist."),
    ),
    "sglang": Wire(
        "sglang",
        ("sglang:num_running_reqs", "sglang:num_queue_reqs"),
        "Input length ({prompt} tokens) exceeds the maximum allowed length ({context} tokens). "
        "This model's maximum context length is {context} tokens on this server.",
        flat_errors=True,
        early_headers=False,
        overload=(503, "The request queue is full."),
    ),
    "trtllm": Wire(
        "tensorrt_llm",
        ("trtllm_num_requests_running", "trtllm_num_requests_waiting"),
        "The prompt length ({prompt}) should not exceed max_num_tokens ({context})",
        metrics_path="/prometheus/metrics",
        flat_errors=True,
    ),
    "fastdeploy": Wire(
        "FastDeploy",
        ("fastdeploy:num_requests_running", "fastdeploy:num_requests_waiting"),
        "Input text is too long, length ({prompt}) exceeds the limit ({context})",
        client_fault=500,
        unknown_model=(500, "Unsupported model: [{}]"),
        overload=(429, "Too many requests, current max concurrency is reached"),
    ),
    "llamacpp": Wire(
        "llamacpp",
        ("llamacpp:requests_processing", "llamacpp:requests_deferred"),
        "request ({prompt} tokens) exceeds the available context size ({context} tokens)",
        early_headers=False,
    ),
    "openai": Wire(
        "someone",
        None,
        "This model's maximum context length is {context} tokens. However, your messages "
        "resulted in {prompt} tokens.",
        unknown_model=(404, "The model `{}` does not exist."),
        overload=(429, "Rate limit reached"),
    ),
}

DONE = b"data: [DONE]\n\n"


def event(value):
    return b"data: " + orjson.dumps(value) + b"\n\n"


class Frames:
    """The events, or the single body, of one reply."""

    def __init__(self, wire, body):
        self.wire = wire
        self.chat = "messages" in body
        kind = "chat.completion.chunk" if self.chat else "text_completion"
        self.head = {"id": "scripted", "object": kind, "created": 1, "model": body.get("model")}
        self.before, self.after = self.chunk({"content": "\0"}).split(b'"\\u0000"')

    def chunk(self, delta, finish=None):
        part = {"delta": delta} if self.chat else {"text": delta.get("content", "")}
        choice = {"index": 0, **part, "logprobs": None, "finish_reason": finish}
        return event({**self.head, "choices": [choice]})

    def opening(self, reasoning):
        role = self.chunk({"role": "assistant", "content": ""})
        return role + (self.chunk({self.wire.reasoning: reasoning}) if reasoning else b"")

    def tokens(self, tokens):
        return b"".join([self.before + orjson.dumps(token) + self.after for token in tokens])

    def closing(self, finish, usage):
        counts = event({**self.head, "choices": [], "usage": usage}) if usage else b""
        return self.chunk({}, finish) + counts + DONE

    def whole(self, text, reasoning, finish, usage):
        message = {"role": "assistant", "content": text, self.wire.reasoning: reasoning}
        part = {"message": message} if self.chat else {"text": text}
        choice = {"index": 0, **part, "logprobs": None, "finish_reason": finish}
        kind = "chat.completion" if self.chat else "text_completion"
        return {**self.head, "object": kind, "choices": [choice], "usage": usage}
