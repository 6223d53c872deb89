import pytest

from pagemill.core.errors import ContextOverflow, NotADocument, SettingsError
from pagemill.core.messages import Message, Reply
from tests.support.text_jobs import FunctionModel, jsonl, last_text, make_kind, run_file

SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"$ref": "#/$defs/n"}}}
SCHEMA["$defs"] = {"n": {"type": "integer"}}
HELLO = [{"role": "user", "content": "hello"}]


def shout(request):
    return last_text(request).upper()


async def run(folder, records, answer=shout, key="a.jsonl", **settings):
    model = FunctionModel(answer)
    data = records if isinstance(records, bytes) else jsonl(records)
    kind = make_kind("generate", folder, **settings)
    return await run_file(kind, folder, key, data, model), model.requests


async def test_each_form_of_question(tmp_path):
    own_system = [{"role": "system", "content": "own"}, *HELLO]
    records = [{"Prompt": "raw"}, {"messages": HELLO, "prompt": None}, {"messages": own_system}]
    outcome, requests = await run(tmp_path, records, system_prompt="be brief")
    assert [record["output"] for record in outcome.records] == ["RAW", "HELLO", "HELLO"]
    assert [request.content for request in requests] == [
        "raw",
        (Message("system", "be brief"), Message("user", "hello")),
        (Message("system", "own"), Message("user", "hello")),
    ]


async def test_turns_see_the_earlier_replies(tmp_path):
    outcome, requests = await run(tmp_path, b'turns\n"[""a"", ""b""]"\n', key="a.csv")
    assert [message.content for message in requests[1].content] == ["a", "A", "b"]
    [record] = outcome.records
    assert [turn["output"] for turn in record["pagemill"]["turns"]] == ["A", "B"]
    assert (record["output"], record["pagemill"]["completion_tokens"]) == ("B", 6)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ('{Title} in {year} as {"a": {"b": 1}}', '{year} in 1750 as {"a": {"b": 1}}'),
        ("{{title}} is {title}", "{title} is {year}"),
    ],
)
async def test_templates(tmp_path, template, expected):
    _, [request] = await run(tmp_path, [{"title": "{year}", "year": 1750}], template=template)
    assert request.content == (Message("user", expected),)


async def test_settings_reach_the_request_and_the_token_limit_is_done(tmp_path):
    def answer(request):
        return Reply("cut", "length", "thought", 2, 5)

    settings = {"greedy": True, "top_k": 4, "top_p": 0.5, "seed": 7, "stop": "x", "max_tokens": 5}
    outcome, [request] = await run(tmp_path, [{"prompt": "a"}], answer, **settings)
    assert list(vars(request.sampling).values()) == [5, 0, 0.5, 4, 7, ["x"]]
    assert outcome.records[0]["pagemill"] == {
        "status": "done",
        "recipe": "r1",
        "reasoning": "thought",
        "finish_reason": "length",
        "prompt_tokens": 2,
        "completion_tokens": 5,
    }


async def test_repeated_prompts_are_separate_samples(tmp_path):
    records = [{"prompt": "a"}] * 1200 + [{"id": 1, "prompt": "a"}]
    outcome, requests = await run(tmp_path, records, seed=7)
    identities = {plan.identity for plan in outcome.plans}
    assert len(identities) == len({request.sampling.seed for request in requests}) == len(records)
    longer, _ = await run(tmp_path, [{"prompt": "b"}, *records], seed=7)
    assert identities < {plan.identity for plan in longer.plans}
    other, _ = await run(tmp_path, records[:1], key="b.jsonl", seed=7)
    assert other.plans[0].identity not in identities


async def test_a_broken_reply_is_retried_with_something_changed(tmp_path):
    replies = iter(["not JSON", '{"n": "secret"}', '```json\n{"n": 1}\n```'])
    outcome, requests = await run(
        tmp_path, [{"messages": HELLO}], lambda _: next(replies), json_schema=SCHEMA, greedy=True
    )
    assert outcome.records[0]["output"] == '{"n": 1}'
    assert len({(last_text(request), request.sampling.temperature) for request in requests}) == 3
    assert requests[0].json_schema == SCHEMA


@pytest.mark.parametrize("reply", ['{"n": "secret"}', '{"n": 1, "secret": NaN}'])
async def test_a_reply_that_never_fits_fails_without_being_quoted(tmp_path, reply):
    outcome, _ = await run(tmp_path, [{"prompt": "a"}], lambda _: reply, json_schema=SCHEMA)
    error = outcome.records[0]["pagemill"]["error"]
    assert error["cause"] == "schema"
    assert "secret" not in error["message"]


async def test_records_that_cannot_be_asked_fail_alone(tmp_path):
    def answer(request):
        if request.content == "long":
            raise ContextOverflow("no room")
        return "fine"

    records = [
        {"question": "a"},
        {"prompt": "a", "messages": HELLO},
        {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
        {"turns": [1]},
        {"prompt": "long"},
        {"prompt": "a"},
    ]
    outcome, requests = await run(tmp_path, records, answer)
    causes = [record["pagemill"].get("error", {}).get("cause") for record in outcome.records]
    assert causes == [
        "missing-field",
        "ambiguous-field",
        "bad-field",
        "bad-field",
        "too-long",
        None,
    ]
    assert len(requests) == 2


async def test_text_field_chooses_among_fields(tmp_path):
    _, [request] = await run(tmp_path, [{"prompt": "a", "chat": HELLO}], text_field="chat")
    assert request.content == (Message("user", "hello"),)


async def test_successes_are_recovered_from_what_was_published(tmp_path):
    outcome, _ = await run(tmp_path, [{"id": 1, "turns": ["a", "b"]}, {}, {"prompt": "c"}])
    recovered = make_kind("generate", tmp_path).recover(outcome.files, {})
    assert recovered == [outcome.units[0], outcome.units[2]]


@pytest.mark.parametrize("record", [{"prompt": "a"}, {"messages": HELLO}])
async def test_the_canary_asks_as_the_records_do(tmp_path, record):
    kind = make_kind("generate", tmp_path)
    await run_file(kind, tmp_path, "a.jsonl", jsonl([record]))
    assert isinstance(kind.stages[0].canary("vllm").content, str) == ("prompt" in record)


async def test_a_text_file_is_skipped(tmp_path):
    with pytest.raises(NotADocument):
        await run(tmp_path, b"notes", key="README.txt")


@pytest.mark.parametrize(
    "settings",
    [
        {"template": "no place"},
        {"template": "{a}", "text_field": "a"},
        {"prompt": "x"},
        {"json_schema": {"type": "nothing"}},
        {"json_schema": {"properties": {"a": {"$ref": "other.json"}}}},
    ],
)
def test_bad_settings_are_refused(tmp_path, settings):
    with pytest.raises(SettingsError):
        make_kind("generate", tmp_path, **settings)
