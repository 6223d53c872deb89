"""Reading what servers send: events, errors and refusals."""

import itertools
import json
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.engines.backends.overflow import room_for_reply
from pagemill.engines.client.request_errors import AmbiguousError, read_error, retry_after, scrub
from pagemill.engines.client.stream import Stream

KEYS = ["choices", "delta", "content", "text", "usage", "error", "detail", "code", "finish_reason"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 999) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(KEYS),
            inner,
        )
    ),
)


@given(
    pieces=st.lists(st.text()),
    cuts=st.lists(st.integers(0, 2000)),
    ending=st.sampled_from(["\n", "\r\n"]),
    space=st.sampled_from(["", " "]),
    escaped=st.booleans(),
)
def test_a_stream_reads_the_same_however_it_is_cut(pieces, cuts, ending, space, escaped):
    events = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    events += [{"choices": [{"delta": {}, "finish_reason": "stop"}]}]
    events += [{"choices": [], "usage": {"completion_tokens": 7}}]
    lines = [*(json.dumps(event, ensure_ascii=escaped) for event in events), "[DONE]"]
    data = "".join(f": ping{ending}data:{space}{line}{ending * 2}" for line in lines).encode()
    stream, edges = Stream(), [0, *sorted(cuts), len(data) + 2000]
    for start, end in itertools.pairwise(edges):
        stream.feed(data[start:end])
    assert ("".join(stream.text), stream.finish_reason) == ("".join(pieces), "stop")
    assert (stream.count("completion_tokens", 0), stream.done, stream.error) == (7, True, None)


@given(JSON)
def test_an_event_of_any_shape_is_read_or_is_an_ambiguous_error(event):
    stream = Stream()
    try:
        stream.take(json.dumps(event).encode())
    except AmbiguousError:
        return
    assert all(isinstance(piece, str) for piece in stream.text)
    assert isinstance(read_error(event)[0], str)


@pytest.mark.parametrize("token", [b"a\xe2\x82", b"a\\ud83d"])
def test_half_a_character_becomes_a_replacement(token):
    stream = Stream()
    stream.feed(b'data: {"choices":[{"text":"%b"}]}\n' % token)
    assert stream.text == ["a\ufffd"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b'{"error":{"message":"why","code":400}}', 400),
        (b'{"object":"error","message":"why","code":"503"}', 503),
        (b'{"error":"why"}', None),
        (b'{"detail":{"error":{"message":"why","code":"invalid"}}}', None),
        (b'{"detail":[{"msg":"why","input":"the prompt"}]}', None),
        (b"why", None),
    ],
)
def test_errors_are_read_in_every_shape(body, code):
    assert read_error(body) == ("why", code)


def test_retry_after_is_seconds_or_a_date():
    assert [retry_after(header) for header in ("2", "0.5", "soon", "-1", None)] == [2, 0.5, 0, 0, 0]
    assert 50 < retry_after(formatdate(time.time() + 100, usegmt=True)) <= 100


@given(st.text("äö語 \nxyz'", min_size=30).filter(lambda text: len(" ".join(text.split())) > 20))
def test_no_echo_of_a_prompt_survives(text):
    for echo in (text, repr(text), json.dumps(text), json.dumps(text, ensure_ascii=False)):
        shown = scrub(f"Bad input: {echo}", None, [text])
        assert shown.startswith("Bad input:")
        assert sum(letter in "äö語xyz" for letter in shown) < 12


@pytest.mark.parametrize(
    ("words", "room"),
    [
        ("maximum context length is 4096 tokens. However, you requested 5000 tokens (4000 in the "
         "messages, 1000 in the completion)", 88),
        ("'max_tokens' is too large: 1000. This model's maximum context length is 4096 tokens and "
         "your request has 3500 input tokens", 588),
        ("maximum context length is 4090 tokens on this server. You requested a total of 5080 "
         "tokens: 4080 tokens from the input messages and 1000 tokens for the completion", None),
        ("max_completion_tokens is too large: 1000.This model supports at most 512", 504),
        ("maximum context length is 4096 tokens. Your prompt has 99999 characters", None),
        ("Input text is too long, length of prompt token(9000) exceeds the limit", None),
    ],
)  # fmt: skip
def test_room_for_a_reply_is_read_from_the_refusal(words, room):
    assert room_for_reply(words, asked=1000, context=None, again=False) == room


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["content"] * 9 + ["reasoning"]), st.text('a "\\\né,', max_size=4)
        ),
        min_size=30,
        max_size=80,
    ),
    st.integers(1, 5000),
)
def test_runs_of_tokens_read_as_they_do_one_by_one(deltas, size):
    events = ({"id": "x" * 40, "choices": [{"delta": {name: text}}]} for name, text in deltas)
    data = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    stream = Stream()
    for start in range(0, len(data), size):
        stream.feed(data[start : start + size])
    assert stream.text == [text for name, text in deltas if text and name == "content"]
    assert stream.reasoning == [text for name, text in deltas if text and name == "reasoning"]
