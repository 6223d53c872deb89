"""The scripted engine and the client, each held to replies recorded from real servers."""

import json
import re

import aiohttp
import pytest

from pagemill.engines.backends.overflow import room_for_reply
from pagemill.engines.backends.registry import ENGINES, identify
from pagemill.engines.client.request_errors import read_error
from pagemill.engines.client.stream import Stream
from tests.support.scripted_engine import ScriptedEngine
from tests.support.shared import DATA, needs_shared_data

pytestmark = [needs_shared_data, pytest.mark.parametrize("dialect", ["vllm", "sglang"])]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The scripted engine has no tokenizer, and its model takes images.
NOT_IMITATED = {"tokenize", "bad-image"}


def recorded(dialect):
    lines = (DATA / "wire" / f"{dialect}.jsonl").read_text().splitlines()
    return {case["case"]: case for case in map(json.loads, lines)}


def paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in paths(item, prefix)}
    if isinstance(value, dict):
        return {path for key, item in value.items() for path in paths(item, f"{prefix}.{key}")}
    return {prefix}


def values(body):
    events = re.findall(r"^data: (\{.*)$", body, re.MULTILINE)
    return [json.loads(event) for event in events or [body or "null"]]


async def test_the_scripted_engine_answers_as_the_real_one_did(dialect):
    with ScriptedEngine(
        lambda _: "word " * 20, dialect=dialect, model=MODEL, context=4096
    ) as engine:
        async with aiohttp.ClientSession(engine.url) as http:
            for name, case in recorded(dialect).items():
                if name not in NOT_IMITATED:
                    await compare(http, name, case)


async def compare(http, name, case):
    request, body = case["request"], case["request"]["body"]
    if name.startswith("context-overflow"):
        body["messages"] = [{"role": "user", "content": "word " * 9000}]
    async with http.request(request["method"], request["path"], json=body) as response:
        text = await response.text()
    assert response.status == case["status"], name
    assert paths(values(text)) <= paths(values(case["body"])), name
    assert text.endswith("data: [DONE]\n\n") == case["body"].endswith("data: [DONE]\n\n"), name
    if case["content_type"]:
        assert response.headers["Content-Type"] == case["content_type"], name
    if response.status != 200:
        ours, real = (re.sub(r"\d+", "", read_error(b.encode())[0]) for b in (text, case["body"]))
        assert real.startswith(ours), name
        assert paths(values(text)) == paths(values(case["body"])), name
    elif body:
        finish = r'"finish_reason":"(\w+)"'
        assert re.findall(finish, text) == re.findall(finish, case["body"]), name


def test_the_client_reads_what_the_real_one_sent(dialect):
    cases = recorded(dialect)
    stream = Stream()
    stream.feed(cases["chat-stream"]["body"].encode())
    assert ("".join(stream.text), stream.finish_reason) == ("Hello! I'm here to", "length")
    assert stream.count("prompt_tokens", 0) == 33
    whole = Stream()
    whole.take(cases["completion"]["body"].encode())
    assert whole.text == ["\nOptions:\n(A"]
    assert identify(json.loads(cases["models"]["body"])["data"][0]["owned_by"]).name == dialect

    rooms = {}
    for name, case in cases.items():
        words, _ = read_error(case["body"].encode())
        if any(phrase in words for phrase in ENGINES[dialect].too_long):
            rooms[name] = room_for_reply(words, 100_000, None, again=False)
    assert rooms == {
        "context-overflow": None,
        "context-overflow-stream": None,
        "max-tokens-too-large": 4088,
    }
