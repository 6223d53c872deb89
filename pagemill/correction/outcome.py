"""A chunk's result, as the ledger keeps it and as it is published."""

from collections.abc import Sequence

from pagemill.correction.guard import Verdict
from pagemill.engines.messages import Reply
from pagemill.kinds.base import Done, Finished, Json

_DETAILS = (
    "reason",
    "accepted_edits",
    "rejected_edits",
    "trimmed",
    "pieces",
    "finish_reason",
    "prompt_tokens",
    "completion_tokens",
)


def conclude(chunk: str, verdicts: Sequence[Verdict], replies: Sequence[Reply]) -> Done:
    """The result of a chunk that was asked about in one or more pieces."""
    text = "".join(verdict.text for verdict in verdicts)
    rejection = next((verdict.rejection for verdict in verdicts if verdict.rejection), None)
    rejected_edits = sum(verdict.rejected_edits for verdict in verdicts)
    if text != chunk:
        decision, reason = "corrected", f"partly-{rejection}" if rejection else "edits-accepted"
    elif rejection:
        decision, reason = "rejected", rejection
    else:
        decision, reason = "unchanged", "edits-rejected" if rejected_edits else "no-edits"
    endings = {reply.finish_reason for reply in replies}
    result: Json = {
        "reason": reason,
        "accepted_edits": sum(verdict.accepted_edits for verdict in verdicts),
        "rejected_edits": rejected_edits,
        "trimmed": sum(verdict.trimmed for verdict in verdicts),
        "finish_reason": min(endings - {"stop"}, default="stop"),
        "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
        "completion_tokens": sum(reply.completion_tokens for reply in replies),
    }
    if len(verdicts) > 1:
        result["pieces"] = len(verdicts)
    if text != chunk:
        result["text"] = text
    return Done(decision, result)


def corrected_text(unit: Finished, original: str) -> str:
    """What to publish for a chunk: the original, unless it was done and changed."""
    if unit.error or not unit.result:
        return original
    text: str = unit.result.get("text", original)
    return text


def describe(unit: Finished) -> Json:
    """What was decided about a chunk and why, without its text or place."""
    if unit.error:
        error = {"cause": unit.error.cause, "message": unit.error.message}
        return {"status": "failed", "decision": "failed", "reason": error["cause"], "error": error}
    result = unit.result or {}
    details = {name: result[name] for name in _DETAILS if name in result}
    return {"status": "done", "decision": unit.method, **details}


def restore(description: Json, text: str) -> Done:
    """The result behind a done chunk's `describe` and its published text."""
    result = {name: description[name] for name in _DETAILS if name in description}
    if description["decision"] == "corrected":
        result["text"] = text
    return Done(description["decision"], result)
