"""Refusing a reply that holds no answer, in `correct` and `generate`."""

from pagemill.core.errors import ReplyError
from pagemill.core.messages import Reply

EMPTY_REPLY = "empty-reply"


def check_answered(reply: Reply) -> None:
    """Raise `ReplyError` if the reply is empty, only white space, or only thinking."""
    # A server without a reasoning parser leaves the thinking in the text, and a chat template
    # may have written the opening tag itself.
    _, closing_tag, answer = reply.text.rpartition("</think>")
    still_thinking = answer.lstrip().startswith("<think>")
    if answer.strip() and not still_thinking:
        return
    if not (reply.reasoning or closing_tag or still_thinking):
        message = "the model's reply was empty; check the model, its chat template and the prompt"
    elif reply.finish_reason == "length":
        message = "the model was still thinking at the token limit; raise --max-tokens"
    else:
        message = "the model thought and gave no answer; check the engine's reasoning parser"
    raise ReplyError(EMPTY_REPLY, message)
