from types import SimpleNamespace

import pytest

from pagemill.core.errors import ContextOverflow, InputError, ReplyError
from pagemill.core.messages import Reply
from pagemill.kinds.base import Unit
from pagemill.kinds.correct.stage import CorrectStage, Passage
from pagemill.settings import CorrectionStage
from tests.support.text_jobs import FunctionModel, last_text

TEXT = "".join(f"Tbe ship number {n} came in to port. " for n in range(30))
FIXED = TEXT.replace("Tbe", "The")
SOURCE = SimpleNamespace(language=None)


def stage(**settings):
    return CorrectStage(CorrectionStage(**{"server": "http://127.0.0.1:1", **settings}))


def fix(request):
    return last_text(request).replace("Tbe", "The")


async def attempt(answer, spec=None, attempts=0, **settings):
    model = FunctionModel(answer)
    unit = Unit(1, 1, spec or {"text": TEXT}, attempts)
    return await stage(**settings).attempt(unit, SOURCE, model), model.requests


async def test_the_default_request():
    done, [request] = await attempt(fix)
    assert (done.method, done.result["text"]) == ("corrected", FIXED)
    assert (request.content[-1].role, request.content[-1].content) == ("user", TEXT)
    sampling = request.sampling
    assert (sampling.temperature, sampling.top_k, sampling.top_p) == (0.26, 65, 0.66)
    assert len(TEXT) / 3 < sampling.max_tokens < len(TEXT)
    assert request.thinking is False


async def test_settings_reach_the_request():
    spec = {"text": TEXT, "context": "what went before"}
    _, [request] = await attempt(fix, spec, language="Finnish", temperature=0, top_k=0, prompt="Go")
    assert request.content[0].content.startswith("Go")
    assert all(part in request.content[0].content for part in ("Finnish", "what went before"))
    assert (request.sampling.temperature, request.sampling.top_k) == (0, None)


async def test_a_prompt_with_a_place_is_the_only_message():
    _, [request] = await attempt(fix, prompt="Mend {this}: {text}")
    assert [message.content for message in request.content] == ["Mend {this}: " + TEXT]


async def test_a_retry_is_warmer():
    _, [request] = await attempt(fix, attempts=2)
    assert request.sampling.temperature > 0.26


async def test_a_chunk_that_overflows_is_split():
    def answer(request):
        if len(last_text(request)) > 300:
            raise ContextOverflow("too long")
        return fix(request)

    done, _ = await attempt(answer, {"text": TEXT, "context": "before"})
    assert done.result["text"] == FIXED
    assert done.result["pieces"] >= 4


async def test_a_chunk_whose_reply_runs_into_the_context_is_split():
    def answer(request):
        reply = fix(request)
        room = 1200 - len(reply)
        ending = "stop" if len(reply) <= room else "length"
        return Reply(reply[:room], ending, None, len(reply) // 4, len(reply[:room]) // 4)

    done, _ = await attempt(answer)
    assert done.result["text"] == FIXED


async def test_a_context_too_small_for_anything_fails_the_chunk():
    def answer(request):
        raise ContextOverflow("too long")

    with pytest.raises(InputError, match="--prompt"):
        await attempt(answer)


@pytest.mark.parametrize("guard", ["standard", "off"])
async def test_a_cut_off_reply_keeps_the_original(guard):
    def answer(request):
        return Reply(fix(request)[:-20], "length", None, 9, request.sampling.max_tokens)

    done, [_] = await attempt(answer, guard=guard)
    assert (done.method, done.result["reason"]) == ("rejected", "cut-off")
    assert "text" not in done.result


async def test_a_loop_is_ended_and_is_no_failure():
    def answer(request):
        assert not request.loops(FIXED)
        assert request.loops(FIXED + "again and again " * 200)
        raise ReplyError("loop", "ended")

    done, _ = await attempt(answer)
    assert (done.method, done.result["reason"]) == ("rejected", "looped")


async def test_other_faults_spend_an_attempt():
    def answer(request):
        raise ReplyError("refused", "no")

    with pytest.raises(ReplyError):
        await attempt(answer)


def test_identity_is_what_is_sent():
    def identity(number, *passage):
        return stage().plan(Passage(*passage), number, 1, {}).identity

    assert identity(1, "a") == identity(2, "a") != identity(1, "a", "b") != identity(1, "ba")


def test_the_recipe_ignores_where_the_model_runs():
    assert stage().recipe == stage(server="http://127.0.0.1:2", concurrency=3).recipe
    assert stage().recipe != stage(guard="strict").recipe


@pytest.mark.parametrize(("refusals", "warnings"), [(1, 0), (2, 1)])
async def test_a_run_is_warned_once_if_most_edits_are_refused(caplog, refusals, warnings):
    answers = [FIXED, TEXT, TEXT, *["I cannot help with that."] * refusals] * 12
    correction, model = stage(), FunctionModel(lambda request: answers.pop(0))
    while answers:
        await correction.attempt(Unit(1, 1, {"text": TEXT}), SOURCE, model)
    assert caplog.text.count("The guard refused most") == warnings
